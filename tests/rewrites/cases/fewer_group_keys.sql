-- Through a join.
SELECT s.item_id, i.name, count(*) FROM sale s JOIN item i ON i.id = s.item_id GROUP BY s.item_id, i.name
--> SELECT s.item_id, min(i.name) AS name, count(*)
--> FROM sale s
--> JOIN item i ON i.id = s.item_id
--> GROUP BY s.item_id

-- Through a subquery.
SELECT i.id, initial, max(initial), sum(price) FROM sale s, (SELECT id, left(name, 1) AS initial FROM item) i WHERE i.id = s.item_id GROUP BY initial, i.id HAVING initial <> 'b'
--> SELECT i.id, min(i.initial) AS initial, max(i.initial), sum(s.price)
--> FROM sale s, (SELECT item.id, left(item.name, 1) AS initial FROM item) i
--> WHERE i.id = s.item_id
--> GROUP BY i.id
--> HAVING min(i.initial) <> 'b'

-- A unique column may repeat its null.
SELECT code, name, count(*) FROM city GROUP BY code, name
--> no match

-- PostgreSQL drops this one itself.
SELECT id, name, count(*) FROM city GROUP BY id, name
--> no match

-- The primary key lets another column be shown.
SELECT i.name, count(*) FROM sale s JOIN item i ON i.id = s.item_id GROUP BY i.id, s.item_id
--> no match

-- If the name's type were a domain, its min would make an array of another type.
SELECT ARRAY[i.name] FROM sale s JOIN item i ON i.id = s.item_id GROUP BY s.item_id, i.name
--> no match
