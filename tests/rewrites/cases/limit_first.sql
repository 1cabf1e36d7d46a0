SELECT s.id, s.paid, c.name FROM sale s JOIN client c ON c.id = s.client_id ORDER BY s.paid DESC LIMIT 2 OFFSET 1
--> WITH page AS MATERIALIZED (
-->   SELECT s.client_id, s.id, s.paid
-->   FROM sale s
-->   ORDER BY s.paid DESC
-->   LIMIT 2
-->   OFFSET 1
--> )
--> SELECT page.id, page.paid, c.name
--> FROM page
--> JOIN client c ON c.id = page.client_id
--> ORDER BY page.paid DESC

SELECT c.id, t.name FROM city t, client c WHERE t.id = c.city_id AND c.score > 0 ORDER BY c.id LIMIT 2
--> WITH page AS MATERIALIZED (
-->   SELECT c.city_id, c.id
-->   FROM client c
-->   WHERE c.score > 0
-->     AND c.city_id IS NOT NULL
-->   ORDER BY c.id
-->   LIMIT 2
--> )
--> SELECT page.id, t.name
--> FROM city t, page
--> WHERE t.id = page.city_id
--> ORDER BY page.id

SELECT c.id, c.score, v.day FROM client c LEFT JOIN visit v ON v.client_id = c.id ORDER BY c.score LIMIT 2 OFFSET 1
--> WITH page AS MATERIALIZED (SELECT c.id, c.score FROM client c ORDER BY c.score LIMIT 3)
--> SELECT page.id, page.score, v.day
--> FROM page
--> LEFT JOIN visit v ON v.client_id = page.id
--> ORDER BY page.score
--> LIMIT 2
--> OFFSET 1

SELECT c.id, c.score, count(v.day) FROM client c LEFT JOIN visit v ON v.client_id = c.id WHERE c.name <> 'b' GROUP BY c.id ORDER BY c.score DESC LIMIT 2 OFFSET 1
--> WITH page AS MATERIALIZED (
-->   SELECT c.id
-->   FROM client c
-->   WHERE c.name <> 'b'
-->   ORDER BY c.score DESC
-->   LIMIT 2
-->   OFFSET 1
--> )
--> SELECT c_1.id, c_1.score, count(v.day)
--> FROM client c_1
--> LEFT JOIN visit v ON v.client_id = c_1.id
--> WHERE c_1.id IN (SELECT page.id FROM page)
--> GROUP BY c_1.id
--> ORDER BY c_1.score DESC

SELECT c.id, v.day, count(*) FROM client c LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id, v.day ORDER BY c.id LIMIT 3
--> WITH page AS MATERIALIZED (SELECT c.id FROM client c ORDER BY c.id LIMIT 3)
--> SELECT c_1.id, v.day, count(*)
--> FROM client c_1
--> LEFT JOIN visit v ON v.client_id = c_1.id
--> WHERE c_1.id IN (SELECT page.id FROM page)
--> GROUP BY c_1.id, v.day
--> ORDER BY c_1.id
--> LIMIT 3

SELECT s.id, t.name FROM sale s JOIN item i ON i.id = s.item_id AND i.size > 0 LEFT JOIN city t ON t.id = i.size ORDER BY s.id LIMIT 2
--> WITH page AS MATERIALIZED (
-->   SELECT i.size, s.id
-->   FROM sale s
-->   JOIN item i ON i.id = s.item_id AND i.size > 0
-->   ORDER BY s.id
-->   LIMIT 2
--> )
--> SELECT page.id, t.name
--> FROM page
--> LEFT JOIN city t ON t.id = page.size
--> ORDER BY page.id

SELECT * FROM sale ORDER BY quantity LIMIT 2 OFFSET 2
--> WITH page AS MATERIALIZED (
-->   SELECT sale.id
-->   FROM sale
-->   ORDER BY sale.quantity
-->   LIMIT 2
-->   OFFSET 2
--> )
--> SELECT *
--> FROM sale sale_1
--> WHERE sale_1.id IN (SELECT page.id FROM page)
--> ORDER BY sale_1.quantity

SELECT s.id, i.name FROM sale s JOIN item i ON i.id = s.item_id ORDER BY s.id LIMIT 2
--> no match

SELECT s.id FROM sale s JOIN client c ON c.id = s.client_id WHERE c.score = 1 ORDER BY s.id LIMIT 2
--> no match

SELECT c.id FROM client c LEFT JOIN visit v ON v.client_id = c.id WHERE v.day IS NULL ORDER BY c.id LIMIT 2
--> no match

SELECT c.score, count(*) FROM client c LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.score ORDER BY c.score LIMIT 2
--> no match

SELECT DISTINCT c.score FROM client c LEFT JOIN visit v ON v.client_id = c.id ORDER BY c.score LIMIT 2
--> no match

SELECT c.id FROM client c LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id HAVING count(*) > 1 ORDER BY c.id LIMIT 2
--> no match

SELECT c.id, count(*) OVER () FROM client c LEFT JOIN visit v ON v.client_id = c.id ORDER BY c.id LIMIT 2
--> no match

SELECT c.id, generate_series(1, c.score) FROM client c LEFT JOIN item i ON i.id = c.id ORDER BY c.id LIMIT 2
--> no match
