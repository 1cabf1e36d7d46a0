-- The key then makes DISTINCT needless.
SELECT DISTINCT c.id, c.name FROM client c JOIN sale s ON s.client_id = c.id JOIN visit v ON v.client_id = c.id WHERE s.quantity > 1
--> SELECT c.id, c.name
--> FROM client c
--> WHERE EXISTS (
-->     SELECT 1
-->     FROM sale s
-->     WHERE s.client_id = c.id
-->       AND s.quantity > 1
-->   )
-->   AND EXISTS (SELECT 1 FROM visit v WHERE v.client_id = c.id)
--> (and 2 more)

-- With no key it stays. WHERE makes this LEFT JOIN an inner one.
SELECT DISTINCT c.name FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN item i ON i.id = s.item_id WHERE s.quantity > 1 AND i.name IS NULL
--> SELECT DISTINCT c.name
--> FROM client c
--> WHERE EXISTS (
-->   SELECT 1
-->   FROM sale s
-->   LEFT JOIN item i ON i.id = s.item_id
-->   WHERE s.quantity > 1
-->     AND i.name IS NULL
-->     AND s.client_id = c.id
--> )

-- Aggregates that ignore repeats.
SELECT c.city_id, count(DISTINCT c.score), max(c.name) FROM client c, sale s WHERE s.client_id = c.id GROUP BY 1
--> SELECT c.city_id, count(DISTINCT c.score), max(c.name)
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale s WHERE s.client_id = c.id)
--> GROUP BY c.city_id

-- Under INTERSECT.
SELECT c.name FROM client c, sale s WHERE s.client_id = c.id INTERSECT SELECT name FROM item
--> SELECT c.name
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale s WHERE s.client_id = c.id)
--> INTERSECT
--> SELECT item.name
--> FROM item

-- Inside IN.
SELECT id FROM city WHERE id IN (SELECT c.city_id FROM client c, sale s WHERE s.client_id = c.id)
--> SELECT city.id
--> FROM city
--> WHERE city.id IN (
-->   SELECT c.city_id
-->   FROM client c
-->   WHERE EXISTS (SELECT 1 FROM sale s WHERE s.client_id = c.id)
--> )

-- Duplicates count.
SELECT c.name FROM client c, sale s WHERE s.client_id = c.id INTERSECT ALL SELECT name FROM item
--> no match

-- A window counts them.
SELECT DISTINCT c.id, count(*) OVER () FROM client c, sale s WHERE s.client_id = c.id
--> no match

-- A limit counts them.
SELECT id FROM city WHERE id IN (SELECT c.id FROM client c, sale s WHERE s.client_id = c.id ORDER BY 1 LIMIT 2)
--> no match

-- Clients with no sale pass.
SELECT DISTINCT c.id FROM client c LEFT JOIN sale s ON s.client_id = c.id WHERE s.item_id IS NULL
--> no match
