-- For each month.
SELECT date_trunc('month', paid), count(DISTINCT item_id) FROM sale GROUP BY 1 ORDER BY 1
--> SELECT distinct_rows.date_trunc, count(distinct_rows.item_id)
--> FROM (
-->   SELECT date_trunc('month', sale.paid), sale.item_id
-->   FROM sale
-->   GROUP BY 1, sale.item_id
--> ) distinct_rows
--> GROUP BY distinct_rows.date_trunc
--> ORDER BY distinct_rows.date_trunc

-- Beside other aggregates, and with no groups.
SELECT count(DISTINCT item_id), count(*), sum(quantity), sum(price) FILTER (WHERE quantity > 1), max(paid) FROM sale
--> SELECT count(distinct_rows.item_id),
-->   COALESCE(sum(distinct_rows.count), 0)::bigint AS count,
-->   sum(distinct_rows.sum)::bigint AS sum, sum(distinct_rows.sum_2),
-->   max(distinct_rows.max)
--> FROM (
-->   SELECT sale.item_id, count(*), sum(sale.quantity),
-->     sum(sale.price) FILTER (WHERE sale.quantity > 1) AS sum_2, max(sale.paid)
-->   FROM sale
-->   GROUP BY sale.item_id
--> ) distinct_rows

-- Two different values.
SELECT count(DISTINCT item_id), count(DISTINCT client_id) FROM sale
--> SELECT count(DISTINCT distinct_rows.item_id), count(DISTINCT distinct_rows.client_id)
--> FROM (
-->   SELECT sale.item_id, sale.client_id
-->   FROM sale
-->   GROUP BY sale.item_id, sale.client_id
--> ) distinct_rows

-- A column that is shown by right of the primary key.
SELECT c.name, count(DISTINCT s.item_id) FROM client c JOIN sale s ON s.client_id = c.id GROUP BY c.id
--> no match

-- FILTER guards the division.
SELECT count(DISTINCT 10 / quantity) FILTER (WHERE quantity > 0) FROM sale
--> no match

-- Grouping sets.
SELECT client_id, count(DISTINCT item_id) FROM sale GROUP BY ROLLUP (client_id)
--> no match

SELECT item_id, count(DISTINCT client_id) FILTER (WHERE price > 0), avg(quantity) FROM sale GROUP BY 1
--> SELECT distinct_rows.item_id,
-->   count(distinct_rows.client_id) FILTER (WHERE distinct_rows.bool_or),
-->   sum(distinct_rows.sum)::numeric / COALESCE(sum(distinct_rows.count), 0)::bigint AS avg
--> FROM (
-->   SELECT sale.item_id, sale.client_id, sum(sale.quantity), count(sale.quantity),
-->     bool_or(sale.price > 0)
-->   FROM sale
-->   GROUP BY sale.item_id, sale.client_id
--> ) distinct_rows
--> GROUP BY distinct_rows.item_id

-- An aggregate of that FILTER would be the outer query's.
SELECT (SELECT count(DISTINCT item_id) FILTER (WHERE c.score < 1) FROM visit) FROM client c
--> no match
