/* Walking every expression of a checked clause. */
#pragma once

#include "d/lang/tree.h"

typedef void expr_visitor(void *context, const struct expr *expr);

/* One level down. While a node is being built, an operand that failed to check is NULL. */
void expr_visit_operands(const struct expr *expr, expr_visitor *visit, void *context);
/* Each expression comes before its operands. */
void clause_visit(const struct clause *clause, expr_visitor *visit, void *context);
