; The captures are explained in outline.py.
[(line_comment) (block_comment)] @comment

(method_declaration name: (_) @name body: (_)) @function
(constructor_declaration name: (_) @name) @function
(compact_constructor_declaration name: (_) @name) @function
(lambda_expression body: (_) @nest)
(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class.record
(interface_declaration name: (_) @name) @class.interface
(annotation_type_declaration name: (_) @name) @class.interface
(enum_declaration name: (_) @name) @class.enum

(import_declaration [(identifier) (scoped_identifier)] @module (asterisk)? @member) @import

(if_statement consequence: (_) @nest) @branch @structure
(if_statement alternative: (_) @step @nest)
(if_statement alternative: (if_statement) @chained)
(for_statement body: (_) @nest) @branch @structure
(enhanced_for_statement body: (_) @nest) @branch @structure
(while_statement body: (_) @nest) @branch @structure
(do_statement body: (_) @nest) @branch @structure
(catch_clause body: (_) @nest) @branch @structure
(ternary_expression) @branch @structure @encloses
(switch_expression body: (_) @nest) @structure
(switch_label "case" @branch)
(guard) @branch
(break_statement (identifier) @step)
(continue_statement (identifier) @step)

(binary_expression operator: ["&&" "||"] @operator) @logical
