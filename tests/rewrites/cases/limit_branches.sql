SELECT id, quantity FROM sale WHERE item_id = 1 UNION ALL SELECT 0, client_id FROM visit ORDER BY 2 DESC, 1 LIMIT 2 OFFSET 1
--> (
-->   SELECT sale.id, sale.quantity
-->   FROM sale
-->   WHERE sale.item_id = 1
-->   ORDER BY sale.quantity DESC, sale.id
-->   LIMIT 3
--> )
--> UNION ALL
--> (
-->   SELECT 0, visit.client_id
-->   FROM visit
-->   ORDER BY visit.client_id DESC
-->   LIMIT 3
--> )
--> ORDER BY quantity DESC, id
--> LIMIT 2
--> OFFSET 1

SELECT * FROM (SELECT joined, 'client' FROM client UNION ALL SELECT day, NULL FROM visit) feed ORDER BY joined LIMIT 3
--> SELECT *
--> FROM (
-->   (
-->     SELECT client.joined, 'client'
-->     FROM client
-->     ORDER BY client.joined
-->     LIMIT 3
-->   )
-->   UNION ALL
-->   (SELECT visit.day, NULL FROM visit ORDER BY visit.day LIMIT 3)
--> ) feed
--> ORDER BY feed.joined
--> LIMIT 3

SELECT count(*) FROM sale GROUP BY item_id UNION ALL SELECT id FROM item ORDER BY 1 LIMIT 2
--> (
-->   SELECT count(*)
-->   FROM sale
-->   GROUP BY sale.item_id
-->   ORDER BY count
-->   LIMIT 2
--> )
--> UNION ALL
--> SELECT item.id
--> FROM item
--> ORDER BY count
--> LIMIT 2

SELECT id FROM sale UNION SELECT client_id FROM visit ORDER BY 1 LIMIT 2
--> no match

SELECT name FROM client UNION ALL SELECT name COLLATE "C" FROM item ORDER BY 1 LIMIT 2
--> no match

SELECT * FROM (SELECT id FROM sale UNION ALL SELECT id FROM item) feed WHERE id > 1 ORDER BY id LIMIT 2
--> no match

SELECT 1 FROM sale GROUP BY ROLLUP (1) UNION ALL VALUES (2) ORDER BY 1 DESC LIMIT 1
--> no match
