-- Above its client's average.
SELECT id FROM sale s WHERE client_id IN (1, 2) AND price > (SELECT avg(price) FROM sale t WHERE t.client_id = s.client_id)
--> SELECT s.id
--> FROM (
-->   SELECT t.client_id, t.price, t.id, avg(t.price) OVER (PARTITION BY t.client_id)
-->   FROM sale t
--> ) s
--> WHERE s.client_id IN (1, 2)
-->   AND s.price > s.avg

-- A null key has no siblings, and the subquery's own condition becomes a FILTER.
SELECT *, (SELECT count(*) FROM sale t WHERE t.item_id = s.item_id AND t.quantity > 1) FROM sale s WHERE quantity < 3
--> SELECT s.id, s.client_id, s.item_id, s.price, s.quantity, s.paid, s.count
--> FROM (
-->   SELECT t.quantity, t.id, t.client_id, t.item_id, t.price, t.paid,
-->     count(*) FILTER (WHERE t.item_id IS NOT NULL AND t.quantity > 1) OVER (PARTITION BY t.item_id)
-->   FROM sale t
--> ) s
--> WHERE s.quantity < 3

-- On the nullable side, a count keeps its zero.
SELECT c.id, (SELECT count(*) FROM sale t WHERE t.client_id = s.client_id) FROM client c LEFT JOIN sale s ON s.id = c.id
--> SELECT c.id, COALESCE(s.count, 0) AS count
--> FROM client c
--> LEFT JOIN (
-->   SELECT t.id, t.client_id, count(*) OVER (PARTITION BY t.client_id)
-->   FROM sale t
--> ) s ON s.id = c.id

-- A CTE.
WITH g AS (SELECT client_id, item_id, sum(price) AS total FROM sale GROUP BY 1, 2) SELECT client_id FROM g WHERE total >= (SELECT max(total) FROM g h WHERE h.item_id = g.item_id)
--> WITH g AS (
-->   SELECT sale.client_id, sale.item_id, sum(sale.price) AS total
-->   FROM sale
-->   GROUP BY sale.client_id, sale.item_id
--> )
--> SELECT g.client_id
--> FROM (
-->   SELECT h.total, h.item_id, h.client_id,
-->     max(h.total) FILTER (WHERE h.item_id IS NOT NULL) OVER (PARTITION BY h.item_id)
-->   FROM g h
--> ) g
--> WHERE g.total >= g.max

-- Another column.
SELECT id, (SELECT count(*) FROM sale t WHERE t.item_id = s.client_id) FROM sale s
--> no match

-- Another table.
SELECT id, (SELECT count(*) FROM visit v WHERE v.client_id = s.client_id) FROM sale s
--> no match

-- A window has no DISTINCT.
SELECT id, (SELECT count(DISTINCT item_id) FROM sale t WHERE t.client_id = s.client_id) FROM sale s
--> no match

-- A row compares with a subquery, but not with a column.
SELECT s.id FROM sale s
WHERE ROW(s.price) > (SELECT avg(t.price) FROM sale t WHERE t.client_id = s.client_id)
--> no match

SELECT id, (SELECT sum(b.price) FROM sale b WHERE b.item_id = a.item_id AND b.paid <= a.paid) FROM sale a
--> SELECT a.id, a.sum
--> FROM (
-->   SELECT b.id, b.item_id, b.paid,
-->     sum(b.price) FILTER (WHERE b.item_id IS NOT NULL AND b.paid IS NOT NULL) OVER (PARTITION BY b.item_id ORDER BY b.paid NULLS FIRST)
-->   FROM sale b
--> ) a

SELECT id, (SELECT count(*) + 1 FROM client b WHERE a.score < b.score) FROM client a
--> SELECT a.id, a.count + 1
--> FROM (
-->   SELECT b.id, b.score,
-->     count(*) FILTER (WHERE b.score IS NOT NULL) OVER (ORDER BY b.score DESC GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
-->   FROM client b
--> ) a
