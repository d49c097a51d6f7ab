; Added to ecmascript.scm.
(public_field_definition name: (_) @name value: [(arrow_function) (function_expression)] @function)
(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @class.interface
(enum_declaration name: (_) @name) @class.enum
(internal_module name: (_) @name) @scope
(required_parameter value: (_)) @branch

(import_require_clause source: (string (string_fragment) @module)) @import
