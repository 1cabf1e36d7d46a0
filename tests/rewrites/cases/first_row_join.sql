SELECT id, (SELECT day FROM visit WHERE client_id = c.id AND is_paid ORDER BY day DESC LIMIT 1) FROM client c
--> SELECT c.id, first_row.day
--> FROM client c
--> LEFT JOIN (
-->   SELECT DISTINCT ON (visit.client_id) visit.client_id, visit.day
-->   FROM visit
-->   WHERE visit.is_paid
-->   ORDER BY visit.client_id, visit.day DESC
--> ) first_row ON first_row.client_id = c.id

-- Only the keys that pass the outer filter. A constant must be null too, where there is no row.
SELECT id, (SELECT 1 FROM visit WHERE client_id = c.id LIMIT 1) FROM client c WHERE score = 1
--> SELECT c.id, first_row.value AS "?column?"
--> FROM client c
--> LEFT JOIN (
-->   SELECT DISTINCT ON (visit.client_id) visit.client_id, 1 AS value
-->   FROM visit
-->   WHERE visit.client_id IN (SELECT c_1.id FROM client c_1 WHERE c_1.score = 1)
-->   ORDER BY visit.client_id
--> ) first_row ON first_row.client_id = c.id
--> WHERE c.score = 1
--> (and 1 more)

SELECT id FROM sale a WHERE id = (SELECT id FROM sale b WHERE b.item_id = a.item_id ORDER BY item_id DESC, price, id LIMIT 1)
--> SELECT a.id
--> FROM sale a
--> LEFT JOIN (
-->   SELECT DISTINCT ON (b.item_id) b.item_id, b.id
-->   FROM sale b
-->   ORDER BY b.item_id, b.price, b.id
--> ) first_row ON first_row.item_id = a.item_id
--> WHERE a.id = first_row.id

-- Another row than the first.
SELECT (SELECT day FROM visit WHERE client_id = c.id ORDER BY day LIMIT 1 OFFSET 1) FROM client c
--> no match

-- The order or the value reads the outer row.
SELECT (SELECT id FROM sale WHERE client_id = c.id ORDER BY quantity > c.score, id LIMIT 1) FROM client c
--> no match

SELECT (SELECT greatest(quantity, c.score) FROM sale WHERE client_id = c.id ORDER BY id LIMIT 1) FROM client c
--> no match

-- It could divide by zero in a row that is not the first.
SELECT (SELECT 10 / quantity FROM sale WHERE client_id = c.id ORDER BY id LIMIT 1) FROM client c
--> no match

-- The rows are groups.
SELECT (SELECT item_id FROM sale WHERE client_id = c.id GROUP BY 1 ORDER BY count(*), 1 LIMIT 1) FROM client c
--> no match

SELECT (SELECT 1 FROM sale WHERE client_id = c.id ORDER BY count(*) LIMIT 1) FROM client c
--> no match
