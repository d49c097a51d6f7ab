; What JavaScript and TypeScript share. The captures are explained in outline.py.
[(comment) (html_comment)] @comment

[(arrow_function) (function_expression) (generator_function)] @function
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(function_expression name: (_) @name) @function
(generator_function name: (_) @name) @function
(method_definition name: (_) @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression) (generator_function)] @function)
(assignment_expression left: (_) @name right: [(arrow_function) (function_expression) (generator_function)] @function)
(pair key: (_) @name value: [(arrow_function) (function_expression) (generator_function)] @function)

(class_declaration name: (_) @name) @class
(class) @class
(class name: (_) @name) @class
(variable_declarator name: (identifier) @name value: (class) @class)

(import_statement source: (string (string_fragment) @module)) @import
(export_statement source: (string (string_fragment) @module)) @import
(call_expression function: (import) arguments: (arguments . (string (string_fragment) @module))) @import
((call_expression function: (identifier) @_callee arguments: (arguments . (string (string_fragment) @module) .)) @import
  (#eq? @_callee "require"))

[(if_statement) (for_statement) (for_in_statement) (while_statement) (do_statement) (catch_clause)] @branch @structure
(ternary_expression) @branch @structure @encloses
(switch_statement body: (_) @nest) @structure
(switch_case) @branch
["??" "??=" "||=" "&&=" (assignment_pattern) (object_assignment_pattern)] @branch

(if_statement consequence: (_) @nest)
(else_clause) @step
(else_clause (statement) @nest)
(else_clause (if_statement) @chained)
(for_statement body: (_) @nest)
(for_in_statement body: (_) @nest)
(while_statement body: (_) @nest)
(do_statement body: (_) @nest)
(catch_clause body: (_) @nest)
(break_statement label: (_) @step)
(continue_statement label: (_) @step)

(binary_expression operator: ["&&" "||"] @operator) @logical
