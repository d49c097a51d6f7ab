; C, and the part of C++ that is C. The captures are explained in outline.py.
(comment) @comment

(function_definition
  declarator: [(function_declarator) (pointer_declarator) (parenthesized_declarator) (attributed_declarator)] @name
  body: (_)) @function
(struct_specifier name: (_) @name body: (_)) @class.struct
(union_specifier name: (_) @name body: (_)) @class.union
(enum_specifier name: (_) @name body: (_)) @class.enum
(type_definition type: (struct_specifier !name body: (_)) @class.struct declarator: (type_identifier) @name)
(type_definition type: (union_specifier !name body: (_)) @class.union declarator: (type_identifier) @name)
(type_definition type: (enum_specifier !name body: (_)) @class.enum declarator: (type_identifier) @name)

(preproc_include path: [(string_literal (string_content) @module) (system_lib_string) @module]) @import
(preproc_if condition: (_) @unmeasured)
(preproc_elif condition: (_) @unmeasured)

(if_statement consequence: (_) @nest) @branch @structure
(else_clause) @step
(else_clause (statement) @nest)
(else_clause (if_statement) @chained)
(for_statement body: (_) @nest) @branch @structure
(while_statement body: (_) @nest) @branch @structure
(do_statement body: (_) @nest) @branch @structure
(conditional_expression) @branch @structure @encloses
(switch_statement body: (_) @nest) @structure
(case_statement "case" @branch)
(goto_statement) @step

(binary_expression operator: ["&&" "||"] @operator) @logical
