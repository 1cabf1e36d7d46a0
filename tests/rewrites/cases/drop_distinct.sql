SELECT DISTINCT s.id, c.name FROM sale s JOIN client c ON c.id = s.client_id
--> SELECT s.id, c.name
--> FROM sale s
--> JOIN client c ON c.id = s.client_id

SELECT c.id, count(DISTINCT s.id), count(DISTINCT s.item_id) FROM client c LEFT JOIN sale s ON s.client_id = c.id GROUP BY 1
--> SELECT c.id, count(s.id), count(DISTINCT s.item_id)
--> FROM client c
--> LEFT JOIN sale s ON s.client_id = c.id
--> GROUP BY c.id

-- A unique column may hold many nulls.
SELECT DISTINCT code FROM city
--> no match
