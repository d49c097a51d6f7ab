; The captures are explained in outline.py.
(comment) @comment

(method_declaration name: (_) @name body: (_)) @function
(constructor_declaration name: (_) @name body: (_)) @function
(destructor_declaration name: (_) @name) @function
(operator_declaration operator: _ @name body: (_)) @function
(conversion_operator_declaration type: (_) @name body: (_)) @function
(local_function_statement name: (_) @name body: (_)) @function
(property_declaration name: (_) @name value: (arrow_expression_clause)) @function
(indexer_declaration "this" @name value: (arrow_expression_clause)) @function
(accessor_declaration name: _ @name body: (_)) @function
(property_declaration name: (_) @name accessors: (_)) @scope
(indexer_declaration "this" @name accessors: (_)) @scope
(event_declaration name: (_) @name) @scope
(lambda_expression body: (_) @nest)
(anonymous_method_expression (block) @nest)

(class_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class.record
(struct_declaration name: (_) @name) @class.struct
(interface_declaration name: (_) @name) @class.interface
(enum_declaration name: (_) @name) @class.enum
(namespace_declaration name: (_) @name) @namespace
(file_scoped_namespace_declaration name: (_) @name) @namespace.file

(using_directive [(identifier) (qualified_name) (alias_qualified_name)] @module . ";") @import

(if_statement consequence: (_) @nest) @branch @structure
(if_statement alternative: (_) @step @nest)
(if_statement alternative: (if_statement) @chained)
(for_statement body: (_) @nest) @branch @structure
(foreach_statement body: (_) @nest) @branch @structure
(while_statement body: (_) @nest) @branch @structure
(do_statement body: (_) @nest) @branch @structure
(catch_clause body: (_) @nest) @branch @structure
(conditional_expression) @branch @structure @encloses
(switch_statement body: (_) @nest) @structure
(switch_section "case" @branch)
(switch_expression) @structure
(switch_expression_arm) @branch @nest
(switch_expression_arm . (discard) . "=>") @default
[(when_clause) (catch_filter_clause) (conditional_access_expression) "??" "??="] @branch
(goto_statement) @step

(binary_expression operator: ["&&" "||"] @operator) @logical
