; The captures are explained in outline.py.
(comment) @comment

(function_declaration name: (_) @name body: (_)) @function
(method_declaration
  receiver: (parameter_list
    (parameter_declaration
      type: [
        (type_identifier) @owner
        (generic_type type: (_) @owner)
        (pointer_type [(type_identifier) @owner (generic_type type: (_) @owner)])
      ]))
  name: (_) @name) @function
(func_literal) @function
(type_spec name: (_) @name type: (struct_type)) @class.struct
(type_spec name: (_) @name type: (interface_type)) @class.interface

(import_spec path: (_ (_) @module)) @import

(if_statement consequence: (_) @nest) @branch @structure
(if_statement alternative: (_) @step @nest)
(if_statement alternative: (if_statement) @chained)
(for_statement body: (_) @nest) @branch @structure
[(expression_switch_statement) (type_switch_statement) (select_statement)] @structure
[(expression_case) (type_case) (communication_case)] @branch @nest
(default_case) @nest
(goto_statement) @step
(break_statement (label_name) @step)
(continue_statement (label_name) @step)

(binary_expression operator: ["&&" "||"] @operator) @logical
