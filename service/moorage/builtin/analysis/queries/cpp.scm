; Added to c.scm.
(function_definition declarator: (_) @name (try_statement)) @function
(function_definition declarator: [(reference_declarator) (operator_cast) (qualified_identifier)] @name body: (_)) @function
(class_specifier name: (_) @name body: (_)) @class
(namespace_definition name: (_) @name) @namespace
(lambda_expression body: (_) @nest)

(for_range_loop body: (_) @nest) @branch @structure
(catch_clause body: (_) @nest) @branch @structure

(binary_expression operator: ["and" "or"] @operator) @logical
