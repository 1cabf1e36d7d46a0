-- Correlated by an inequality.
SELECT id FROM sale s WHERE client_id IN (SELECT client_id FROM sale t WHERE t.item_id = 1 AND s.quantity > t.quantity)
--> SELECT s.id
--> FROM sale s
--> WHERE EXISTS (
-->   SELECT 1
-->   FROM sale t
-->   WHERE t.item_id = 1
-->     AND s.quantity > t.quantity
-->     AND s.client_id = t.client_id
--> )

-- ANY, correlated in ON.
SELECT id FROM client c WHERE score > ANY (SELECT i.size FROM item i JOIN sale s ON s.item_id = i.id AND s.client_id = c.id)
--> SELECT c.id
--> FROM client c
--> WHERE EXISTS (
-->   SELECT 1
-->   FROM item i, sale s
-->   WHERE s.item_id = i.id
-->     AND s.client_id = c.id
-->     AND c.score > i.size
--> )

-- A limit comes before the test.
SELECT id FROM client c WHERE score IN (SELECT quantity FROM sale WHERE client_id = c.id ORDER BY id LIMIT 1)
--> SELECT c.id
--> FROM client c
--> WHERE EXISTS (
-->   SELECT 1
-->   FROM (
-->     SELECT sale.quantity
-->     FROM sale
-->     WHERE sale.client_id = c.id
-->     ORDER BY sale.id
-->     LIMIT 1
-->   ) listed
-->   WHERE c.score = listed.quantity
--> )

-- PostgreSQL already joins this one.
SELECT id FROM client WHERE id IN (SELECT client_id FROM sale)
--> no match

-- Under NOT, null is not as good as false.
SELECT id FROM client c WHERE NOT score IN (SELECT item_id FROM sale WHERE client_id = c.id)
--> no match
