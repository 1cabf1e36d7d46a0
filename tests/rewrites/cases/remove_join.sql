SELECT count(*) FROM sale s JOIN client c ON c.id = s.client_id JOIN city t ON t.id = c.city_id WHERE s.quantity > 0
--> SELECT count(*)
--> FROM sale s
--> JOIN client c ON c.id = s.client_id
--> WHERE s.quantity > 0
-->   AND c.city_id IS NOT NULL

SELECT DISTINCT c.name FROM client c LEFT JOIN visit v ON v.client_id = c.id
--> SELECT DISTINCT name
--> FROM client c

SELECT s.id FROM client c, sale s WHERE s.client_id = c.id
--> SELECT id
--> FROM sale s

SELECT c.name FROM client c LEFT JOIN visit v ON v.client_id = c.id
--> no match

SELECT s.id FROM sale s JOIN item i ON i.id = s.item_id
--> no match

SELECT s.id FROM sale s JOIN client c ON c.id = s.client_id AND c.score = 1
--> no match

SELECT s.id FROM sale s JOIN client c ON c.id = s.quantity
--> no match

SELECT i.id FROM item i LEFT JOIN sale s ON s.item_id = i.id JOIN client c ON c.id = s.client_id
--> no match

SELECT a.id, b.name FROM city a JOIN city b ON b.code = a.code AND b.id > 1
--> SELECT id, name
--> FROM city a
--> WHERE code IS NOT NULL
-->   AND id > 1

SELECT a.id, b.id FROM city a JOIN city b ON b.name = a.name
--> no match

SELECT a.id, b.id, count(*) FROM city a JOIN city b ON b.id = a.id GROUP BY ROLLUP (a.id, b.id)
--> no match
