; The captures are explained in outline.py.
(comment) @comment

(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @class
(lambda body: (_) @nest)

; Defaults and decorators run when the function is defined, not when it is called.
(function_definition parameters: (_) @unmeasured)
(decorator) @unmeasured

(import_statement name: [(dotted_name) @module (aliased_import name: (_) @module)]) @import
(import_from_statement
  module_name: (_) @module
  [name: (dotted_name) @member (aliased_import name: (_) @member) (wildcard_import) @member]) @import
(future_import_statement "__future__" @module [(dotted_name) @member (aliased_import name: (_) @member)]) @import

[(if_statement) (for_statement) (while_statement) (except_clause) (conditional_expression)] @branch @structure
(match_statement) @structure
(elif_clause) @branch @step
(assert_statement) @branch @atomic
[(for_in_clause) (if_clause) (case_clause)] @branch
(case_clause . (case_pattern . "_" .) . consequence: (_)) @default

(if_statement consequence: (_) @nest)
(elif_clause consequence: (_) @nest)
(if_statement alternative: (else_clause) @step @nest)
(for_statement body: (_) @nest)
(while_statement body: (_) @nest)
(for_statement alternative: (_) @branch @step @nest)
(while_statement alternative: (_) @branch @step @nest)
(try_statement (else_clause) @branch @step @nest)
(except_clause (block) @nest)
(match_statement body: (_) @nest)
(conditional_expression) @encloses

(boolean_operator operator: _ @operator) @logical
