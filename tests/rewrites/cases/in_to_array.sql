SELECT id FROM sale WHERE id IN (SELECT item_id FROM visit)
--> SELECT sale.id
--> FROM sale
--> WHERE sale.id = ANY (ARRAY(SELECT visit.item_id FROM visit))

SELECT id FROM city WHERE name = 'a' OR code IN (SELECT name FROM client)
--> SELECT city.id
--> FROM city
--> WHERE city.name = 'a' OR city.code = ANY (ARRAY(SELECT client.name FROM client))

SELECT id FROM sale s WHERE id IN (SELECT item_id FROM visit WHERE client_id = s.client_id)
--> no match

SELECT id FROM sale WHERE quantity IN (SELECT item_id FROM visit)
--> no match

SELECT id FROM sale WHERE id IN (SELECT 4 / item_id FROM visit)
--> no match
