-- Three passes become one.
SELECT (SELECT count(*) FROM sale WHERE quantity = 1), (SELECT avg(price) FROM sale WHERE quantity = 1), (SELECT max(paid) FROM sale WHERE item_id = 2)
--> SELECT totals.count, totals.avg, totals.max
--> FROM (
-->   SELECT count(*) FILTER (WHERE sale.quantity = 1),
-->     avg(sale.price) FILTER (WHERE sale.quantity = 1),
-->     max(sale.paid) FILTER (WHERE sale.item_id = 2)
-->   FROM sale
-->   WHERE sale.quantity = 1 OR sale.item_id = 2
--> ) totals

-- Correlated alike.
SELECT id, (SELECT count(*) FROM sale WHERE client_id = c.id), (SELECT sum(price) FROM sale WHERE client_id = c.id AND quantity > 1) FROM client c
--> SELECT c.id, totals.count, totals.sum
--> FROM client c,
-->   LATERAL (
-->   SELECT count(*), sum(sale.price) FILTER (WHERE sale.quantity > 1)
-->   FROM sale
-->   WHERE sale.client_id = c.id
--> ) totals

-- In FROM.
SELECT * FROM (SELECT count(*) AS a FROM sale s, item i WHERE i.id = s.item_id AND size = 1) x, (SELECT count(DISTINCT client_id) AS b FROM sale s, item i WHERE i.id = s.item_id AND size > 1) y
--> SELECT totals.count AS a, totals.count_2 AS b
--> FROM (
-->   SELECT count(*) FILTER (WHERE i.size = 1),
-->     count(DISTINCT s.client_id) FILTER (WHERE i.size > 1) AS count_2
-->   FROM sale s, item i
-->   WHERE i.id = s.item_id
-->     AND (i.size = 1 OR i.size > 1)
--> ) totals

-- Correlated in different ways.
SELECT (SELECT count(*) FROM sale WHERE client_id = c.id), (SELECT count(*) FROM sale WHERE item_id = c.id) FROM client c
--> no match

-- Other tables.
SELECT (SELECT count(*) FROM sale), (SELECT count(*) FROM visit)
--> no match

-- One of them can fail, and might never be run.
SELECT CASE WHEN (SELECT min(quantity) FROM sale) > 0 THEN (SELECT sum(10 / quantity) FROM sale) END
--> no match

-- A row compares with a subquery, but not with a column.
SELECT ROW(1) = (SELECT count(*) FROM sale WHERE item_id = 1), (SELECT count(*) FROM sale)
--> no match
