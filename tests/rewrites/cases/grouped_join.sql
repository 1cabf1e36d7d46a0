-- A count keeps its zero.
SELECT id, (SELECT count(*) FROM sale WHERE client_id = c.id) FROM client c
--> SELECT c.id, COALESCE(per_key.count, 0) AS count
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id, count(*)
-->   FROM sale
-->   GROUP BY sale.client_id
--> ) per_key ON per_key.client_id = c.id

-- Above its group's average.
SELECT s.id FROM sale s, item i WHERE i.id = s.item_id AND s.price > (SELECT avg(price) * 1.2 FROM sale t WHERE t.client_id = s.client_id)
--> SELECT s.id
--> FROM sale s
--> LEFT JOIN (
-->   SELECT t.client_id, avg(t.price)
-->   FROM sale t
-->   GROUP BY t.client_id
--> ) per_key ON per_key.client_id = s.client_id,
-->   item i
--> WHERE i.id = s.item_id
-->   AND s.price > per_key.avg * 1.2

-- What is computed from the aggregates sees the empty group too.
SELECT id, (SELECT coalesce(max(quantity), -1) + count(item_id) FROM sale WHERE client_id = c.id AND c.score > 1) FROM client c
--> SELECT c.id, COALESCE(per_key.max, -1) + COALESCE(per_key.count, 0)
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id, max(sale.quantity), count(sale.item_id)
-->   FROM sale
-->   GROUP BY sale.client_id
--> ) per_key ON per_key.client_id = c.id AND c.score > 1

-- Keys from two tables, under an aggregate.
SELECT sum((SELECT count(*) FROM visit v WHERE v.client_id = c.id AND v.item_id = i.id)) FROM client c, item i
--> SELECT sum(COALESCE(per_key.count, 0))
--> FROM client c
--> CROSS JOIN item i
--> LEFT JOIN (
-->   SELECT v.client_id, v.item_id, count(*)
-->   FROM visit v
-->   GROUP BY v.client_id, v.item_id
--> ) per_key ON per_key.client_id = c.id AND per_key.item_id = i.id

-- Each arm of an OR has the key.
SELECT id FROM client c WHERE (SELECT min(id) FROM sale WHERE (client_id = c.id AND quantity = 1) OR (client_id = c.id AND item_id = 2)) < 3
--> SELECT c.id
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id, min(sale.id)
-->   FROM sale
-->   WHERE sale.quantity = 1 OR sale.item_id = 2
-->   GROUP BY sale.client_id
--> ) per_key ON per_key.client_id = c.id
--> WHERE per_key.min < 3

-- An inequality.
SELECT id, (SELECT count(*) FROM sale WHERE client_id = c.id AND quantity > c.score) FROM client c
--> SELECT c.id, COALESCE(per_row.count, 0) AS count
--> FROM client c
--> LEFT JOIN (
-->   SELECT c_1.id, count(*)
-->   FROM sale, client c_1
-->   WHERE sale.client_id = c_1.id
-->     AND sale.quantity > c_1.score
-->   GROUP BY c_1.id
--> ) per_row ON per_row.id = c.id

-- The aggregate reads the outer row.
SELECT id, (SELECT max(greatest(quantity, c.score)) FROM sale WHERE client_id = c.id) FROM client c
--> SELECT c.id, per_row.max
--> FROM client c
--> LEFT JOIN (
-->   SELECT c_1.id, max(GREATEST(sale.quantity, c_1.score))
-->   FROM sale, client c_1
-->   WHERE sale.client_id = c_1.id
-->   GROUP BY c_1.id
--> ) per_row ON per_row.id = c.id

-- It could divide by zero for a key that nobody asks for.
SELECT id, (SELECT sum(10 / quantity) FROM sale WHERE client_id = c.id) FROM client c
--> no match

-- A CASE guards a condition that can fail.
SELECT CASE WHEN score = 9 THEN (SELECT count(*) FROM sale WHERE client_id = c.id AND 1 / quantity = 1) END FROM client c
--> no match

-- Two bigints may equal one float.
SELECT id, (SELECT count(*) FROM visit WHERE item_id = i.weight) FROM item i
--> no match

-- HAVING may leave no row.
SELECT id, (SELECT count(*) FROM sale WHERE client_id = c.id HAVING count(*) > 1) FROM client c
--> no match

-- Only the keys that pass the outer filter.
SELECT id, (SELECT count(*) FROM visit WHERE client_id = c.id) FROM client c WHERE score = 1
--> SELECT c.id, COALESCE(per_key.count, 0) AS count
--> FROM client c
--> LEFT JOIN (
-->   SELECT visit.client_id, count(*)
-->   FROM visit
-->   WHERE visit.client_id IN (SELECT c_1.id FROM client c_1 WHERE c_1.score = 1)
-->   GROUP BY visit.client_id
--> ) per_key ON per_key.client_id = c.id
--> WHERE c.score = 1
--> (and 1 more)

-- GROUP BY would lose the order.
SELECT id, (SELECT json_agg(s.id) FROM (SELECT id, client_id FROM sale ORDER BY id) s WHERE client_id = c.id) FROM client c
--> no match

-- So would a join.
SELECT json_agg((SELECT count(*) FROM sale WHERE client_id = c.id)) FROM (SELECT id FROM client ORDER BY id) c
--> no match

-- A filter on the key alone is simply repeated.
SELECT id, (SELECT count(*) FROM visit WHERE client_id = c.id) FROM client c WHERE id IN (1, 2)
--> SELECT c.id, COALESCE(per_key.count, 0) AS count
--> FROM client c
--> LEFT JOIN (
-->   SELECT visit.client_id, count(*)
-->   FROM visit
-->   WHERE visit.client_id IN (1, 2)
-->   GROUP BY visit.client_id
--> ) per_key ON per_key.client_id = c.id
--> WHERE c.id IN (1, 2)
--> (and 1 more)

-- Grouped by its key, a count is null where there are no rows.
SELECT id, (SELECT count(s.id) FROM sale s WHERE s.client_id = c.id GROUP BY s.client_id LIMIT 1) FROM client c
--> SELECT c.id, per_key.count
--> FROM client c
--> LEFT JOIN (
-->   SELECT s.client_id, count(s.id)
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) per_key ON per_key.client_id = c.id

-- Grouped by another column, it may have several rows.
SELECT id, (SELECT count(*) FROM sale WHERE client_id = c.id GROUP BY item_id) FROM client c
--> no match

-- With no group there is nothing to coalesce.
SELECT id, (SELECT coalesce(sum(price), 0) FROM sale WHERE client_id = c.id GROUP BY client_id) FROM client c
--> no match

-- LATERAL.
SELECT c.id, g.* FROM client c LEFT JOIN LATERAL (SELECT count(*) AS n, max(paid) FROM sale WHERE client_id = c.id) g ON true ORDER BY n, 1
--> SELECT c.id, COALESCE(per_key.count, 0) AS n, per_key.max
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id, count(*), max(sale.paid)
-->   FROM sale
-->   GROUP BY sale.client_id
--> ) per_key ON per_key.client_id = c.id
--> ORDER BY n, c.id

-- LATERAL, with a condition.
SELECT c.id, n FROM client c, LATERAL (SELECT count(*) AS n FROM sale WHERE item_id = c.score) g, city WHERE n < city.id
--> SELECT c.id, COALESCE(per_key.count, 0) AS n
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.item_id, count(*)
-->   FROM sale
-->   GROUP BY sale.item_id
--> ) per_key ON per_key.item_id = c.score,
-->   city
--> WHERE COALESCE(per_key.count, 0) < city.id

-- Its row may fail the ON.
SELECT c.id, n FROM client c LEFT JOIN LATERAL (SELECT count(*) AS n FROM sale WHERE client_id = c.id) g ON n > 1
--> no match

-- An outer join above it gives null and not 0.
SELECT t.id, n FROM city t LEFT JOIN (client c LEFT JOIN LATERAL (SELECT count(*) AS n FROM sale WHERE client_id = c.id) g ON true) ON c.city_id = t.id
--> no match

-- PostgreSQL must find the sort key in the select list.
SELECT DISTINCT (SELECT count(*) FROM sale s WHERE s.client_id = c.id) FROM client c
ORDER BY (SELECT count(*) FROM sale s WHERE s.client_id = c.id)
--> no match

-- A row compares with a subquery, but not with a column.
SELECT c.id FROM client c WHERE ROW(c.score) = (SELECT count(*) FROM sale s WHERE s.client_id = c.id)
--> no match

-- Only the CASE keeps the inner subquery from returning several rows.
SELECT CASE WHEN c.score > 9 THEN (SELECT count(*) FROM sale s
  WHERE s.client_id = c.id AND s.item_id = (SELECT id FROM item)) END FROM client c
--> no match

-- max(i.size) would aggregate the outer query.
SELECT (SELECT max(l.size) FROM client c,
  LATERAL (SELECT count(*), i.size FROM sale s WHERE s.client_id = c.id) l) FROM item i
--> no match

SELECT (SELECT sum(q) FROM (SELECT quantity AS q FROM sale WHERE client_id = c.id) own) FROM client c
--> SELECT per_key.sum
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id, sum(sale.quantity)
-->   FROM sale
-->   GROUP BY sale.client_id
--> ) per_key ON per_key.client_id = c.id

-- An overflow is left open, and so is a sum of floats.
SELECT id, coalesce((SELECT sum(quantity * item_id) FROM sale WHERE client_id = c.id), 0) FROM client c
--> SELECT c.id, COALESCE(per_key.sum, 0)
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id, sum(sale.quantity * sale.item_id)
-->   FROM sale
-->   GROUP BY sale.client_id
--> ) per_key ON per_key.client_id = c.id

SELECT id, (SELECT max(weight * 2) FROM item WHERE size = c.score) FROM client c
--> SELECT c.id, per_key.max
--> FROM client c
--> LEFT JOIN (
-->   SELECT item.size, max(item.weight * 2)
-->   FROM item
-->   GROUP BY item.size
--> ) per_key ON per_key.size = c.score

-- But not behind a guard.
SELECT coalesce(score, (SELECT sum(quantity * item_id) FROM sale WHERE client_id = c.id)) FROM client c
--> no match

SELECT id, (SELECT json_agg(quantity ORDER BY s.id) FROM sale s WHERE client_id = c.id) FROM client c
--> SELECT c.id, per_key.json_agg
--> FROM client c
--> LEFT JOIN (
-->   SELECT s.client_id, json_agg(s.quantity ORDER BY s.id)
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) per_key ON per_key.client_id = c.id

-- By the outer row: in a LATERAL; with no key; null-extended; from two tables; with no equality.
SELECT c.id, n FROM client c, LATERAL (SELECT count(*) AS n FROM visit WHERE client_id = c.id AND day > c.joined) g WHERE score = 1
--> SELECT c.id, COALESCE(per_row.count, 0) AS n
--> FROM client c
--> LEFT JOIN (
-->   SELECT c_1.id, count(*)
-->   FROM visit, client c_1
-->   WHERE visit.client_id = c_1.id
-->     AND visit.day > c_1.joined
-->   GROUP BY c_1.id
--> ) per_row ON per_row.id = c.id
--> WHERE c.score = 1

SELECT (SELECT count(*) FROM sale WHERE client_id = v.client_id AND quantity > v.item_id) FROM visit v
--> no match

SELECT (SELECT count(*) FROM sale WHERE client_id = coalesce(c.id, 1) AND quantity > coalesce(c.score, 0))
FROM city t LEFT JOIN client c ON c.city_id = t.id
--> no match

SELECT (SELECT count(*) FROM sale WHERE client_id = c.id AND quantity > i.size) FROM client c, item i
--> no match

SELECT (SELECT count(*) FROM sale WHERE quantity > c.score) FROM client c
--> no match
