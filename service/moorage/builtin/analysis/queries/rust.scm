; The captures are explained in outline.py.
[(line_comment) (block_comment)] @comment

(function_item name: (_) @name) @function
(closure_expression body: (_) @nest)
(struct_item name: (_) @name) @class.struct
(union_item name: (_) @name) @class.union
(enum_item name: (_) @name) @class.enum
(trait_item name: (_) @name) @class.trait
(impl_item type: (_) @name) @scope
(impl_item type: (generic_type type: (_) @name)) @scope
(mod_item name: (_) @name body: (_)) @namespace

(use_declaration argument: (_) @module.tree) @import
(extern_crate_declaration name: (_) @module) @import
(mod_item name: (_) @module.child !body) @import

(if_expression consequence: (_) @nest) @branch @structure
(else_clause) @step
(else_clause (block) @nest)
(else_clause (if_expression) @chained)
(let_declaration alternative: (_) @branch @structure @encloses)
(for_expression body: (_) @nest) @branch @structure
(while_expression body: (_) @nest) @branch @structure
(loop_expression body: (_) @nest) @branch @structure
(match_expression body: (_) @nest) @structure
; A match is exhaustive, so its first arm adds no path.
(match_arm) @branch
(match_block) @discount
(match_pattern condition: (_) @branch)
(try_expression) @branch
(break_expression (label) @step)
(continue_expression (label) @step)

(binary_expression operator: ["&&" "||"] @operator) @logical
(let_chain "&&" @operator) @logical
