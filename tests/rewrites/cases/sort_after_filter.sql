SELECT * FROM sale WHERE quantity = 2 ORDER BY id DESC LIMIT 2
--> SELECT *
--> FROM sale
--> WHERE quantity = 2
--> ORDER BY COALESCE(id) DESC
--> LIMIT 2

SELECT s.id FROM sale s JOIN item i ON i.id = s.item_id ORDER BY 1, i.name LIMIT 2 OFFSET 1
--> SELECT s.id
--> FROM sale s
--> JOIN item i ON i.id = s.item_id
--> ORDER BY COALESCE(s.id), i.name
--> LIMIT 2
--> OFFSET 1

SELECT code FROM city WHERE name > 'a' ORDER BY code NULLS FIRST LIMIT 1
--> SELECT code
--> FROM city
--> WHERE name > 'a'
--> ORDER BY COALESCE(code) NULLS FIRST
--> LIMIT 1

SELECT min(id), max(id) FROM sale WHERE quantity = 2
--> SELECT min(COALESCE(id)), max(COALESCE(id))
--> FROM sale
--> WHERE quantity = 2

SELECT min(id), count(*) FROM sale WHERE quantity = 2
--> no match

SELECT id FROM sale ORDER BY id LIMIT 2
--> no match

SELECT id FROM sale WHERE quantity = 2 ORDER BY id
--> no match

SELECT DISTINCT id FROM sale WHERE quantity = 2 ORDER BY id LIMIT 2
--> SELECT DISTINCT COALESCE(id) AS id
--> FROM sale
--> WHERE quantity = 2
--> ORDER BY id
--> LIMIT 2

SELECT DISTINCT * FROM sale WHERE quantity = 1 ORDER BY id LIMIT 2
--> SELECT DISTINCT COALESCE(id) AS id, client_id, item_id, price, quantity, paid
--> FROM sale
--> WHERE quantity = 1
--> ORDER BY id
--> LIMIT 2
