-- Neither side can be null.
SELECT id FROM client WHERE id NOT IN (SELECT client_id FROM sale WHERE quantity > 1)
--> SELECT client.id
--> FROM client
--> WHERE NOT EXISTS (
-->   SELECT 1
-->   FROM sale
-->   WHERE sale.quantity > 1
-->     AND client.id = sale.client_id
--> )

-- A listed null rejects every row.
SELECT id FROM item WHERE id NOT IN (SELECT item_id FROM sale WHERE quantity > 2)
--> SELECT item.id
--> FROM item
--> WHERE NOT EXISTS (
-->     SELECT 1
-->     FROM sale
-->     WHERE sale.quantity > 2
-->       AND item.id = sale.item_id
-->   )
-->   AND NOT EXISTS (
-->     SELECT 1
-->     FROM sale sale_1
-->     WHERE sale_1.quantity > 2
-->       AND sale_1.item_id IS NULL
-->   )

-- A tested null passes only an empty list.
SELECT id FROM item WHERE size <> ALL (SELECT item_id FROM sale WHERE quantity > 2)
--> SELECT item.id
--> FROM item
--> WHERE NOT EXISTS (
-->     SELECT 1
-->     FROM sale
-->     WHERE sale.quantity > 2
-->       AND item.size = sale.item_id
-->   )
-->   AND (item.size IS NOT NULL OR NOT EXISTS (SELECT 1 FROM sale sale_1 WHERE sale_1.quantity > 2))
-->   AND NOT EXISTS (
-->     SELECT 1
-->     FROM sale sale_2
-->     WHERE sale_2.quantity > 2
-->       AND sale_2.item_id IS NULL
-->   )

-- Conditions rule the nulls out.
SELECT id FROM item WHERE size > 0 AND size NOT IN (SELECT item_id FROM sale WHERE item_id IS NOT NULL)
--> SELECT item.id
--> FROM item
--> WHERE item.size > 0
-->   AND NOT EXISTS (
-->     SELECT 1
-->     FROM sale
-->     WHERE sale.item_id IS NOT NULL
-->       AND item.size = sale.item_id
-->   )

-- An outer join brings nulls back.
SELECT c.id FROM client c LEFT JOIN city t ON t.id = c.city_id WHERE t.id NOT IN (SELECT s.id FROM item i LEFT JOIN sale s ON s.id = i.size)
--> SELECT c.id
--> FROM client c
--> LEFT JOIN city t ON t.id = c.city_id
--> WHERE NOT EXISTS (
-->     SELECT 1
-->     FROM item i
-->     LEFT JOIN sale s ON s.id = i.size
-->     WHERE t.id = s.id
-->   )
-->   AND (t.id IS NOT NULL OR NOT EXISTS (
-->     SELECT 1
-->     FROM item i_1
-->     LEFT JOIN sale s_1 ON s_1.id = i_1.size
-->   ))
-->   AND NOT EXISTS (
-->     SELECT 1
-->     FROM item i_2
-->     LEFT JOIN sale s_2 ON s_2.id = i_2.size
-->     WHERE s_2.id IS NULL
-->   )

-- Several columns.
SELECT id FROM client WHERE (id, score) NOT IN (SELECT client_id, item_id FROM sale)
--> SELECT client.id
--> FROM client
--> WHERE NOT EXISTS (
-->   SELECT 1
-->   FROM sale
-->   WHERE client.id = sale.client_id
-->     AND (client.score = sale.item_id OR client.score IS NULL OR sale.item_id IS NULL)
--> )

-- A list with groups and a limit stays whole.
SELECT id FROM client WHERE score = 1 OR id NOT IN (SELECT client_id FROM sale GROUP BY 1 HAVING count(*) > 1 ORDER BY 1 LIMIT 2)
--> SELECT client.id
--> FROM client
--> WHERE client.score = 1 OR NOT EXISTS (
-->   SELECT 1
-->   FROM (
-->     SELECT sale.client_id
-->     FROM sale
-->     GROUP BY sale.client_id
-->     HAVING count(*) > 1
-->     ORDER BY sale.client_id
-->     LIMIT 2
-->   ) listed
-->   WHERE client.id = listed.client_id
--> )

-- In ON.
SELECT c.id, t.id FROM client c LEFT JOIN city t ON t.id = c.city_id AND c.score NOT IN (SELECT id FROM item UNION SELECT item_id FROM sale)
--> SELECT c.id, t.id
--> FROM client c
--> LEFT JOIN city t ON t.id = c.city_id AND NOT EXISTS (
-->     SELECT 1
-->     FROM (SELECT item.id FROM item UNION SELECT sale.item_id FROM sale) listed
-->     WHERE c.score = listed.id
-->   ) AND (c.score IS NOT NULL OR NOT EXISTS (
-->     SELECT 1
-->     FROM (
-->       SELECT item_1.id
-->       FROM item item_1
-->       UNION
-->       SELECT sale_1.item_id
-->       FROM sale sale_1
-->     ) listed_1
-->   )) AND NOT EXISTS (
-->     SELECT 1
-->     FROM (
-->       SELECT item_2.id
-->       FROM item item_2
-->       UNION
-->       SELECT sale_2.item_id
-->       FROM sale sale_2
-->     ) listed_2
-->     WHERE listed_2.id IS NULL
-->   )

-- Here null is not as good as false.
SELECT id NOT IN (SELECT item_id FROM sale) FROM item WHERE (size NOT IN (SELECT item_id FROM sale)) IS NULL
--> no match

-- No equality would be left.
SELECT id FROM client WHERE (city_id, score) NOT IN (SELECT client_id, item_id FROM visit)
--> no match

-- Another operator.
SELECT id FROM client WHERE NOT id < ANY (SELECT client_id FROM sale)
--> SELECT client.id
--> FROM client
--> WHERE NOT EXISTS (SELECT 1 FROM sale WHERE client.id < sale.client_id)

-- Two copies of the list could settle its ties differently.
SELECT id FROM item WHERE id NOT IN (SELECT item_id FROM sale ORDER BY quantity LIMIT 2)
--> no match

SELECT id FROM sale a WHERE price >= ALL (SELECT price FROM sale b WHERE b.client_id = a.client_id)
--> SELECT a.id
--> FROM sale a
--> WHERE NOT EXISTS (
-->     SELECT 1
-->     FROM sale b
-->     WHERE b.client_id = a.client_id
-->       AND a.price < b.price
-->   )
-->   AND (a.price IS NOT NULL OR NOT EXISTS (SELECT 1 FROM sale b_1 WHERE b_1.client_id = a.client_id))
-->   AND NOT EXISTS (
-->     SELECT 1
-->     FROM sale b_2
-->     WHERE b_2.client_id = a.client_id
-->       AND b_2.price IS NULL
-->   )

SELECT id FROM client WHERE NOT (city_id IN (SELECT item_id FROM sale) AND city_id IS NOT NULL)
--> SELECT client.id
--> FROM client
--> WHERE NOT EXISTS (SELECT 1 FROM sale WHERE client.city_id = sale.item_id)
-->   AND (client.city_id IS NULL OR NOT EXISTS (SELECT 1 FROM sale sale_1 WHERE sale_1.item_id IS NULL))

SELECT id FROM client WHERE NOT (id IN (SELECT client_id FROM sale) OR score = 1)
--> SELECT client.id
--> FROM client
--> WHERE NOT EXISTS (SELECT 1 FROM sale WHERE client.id = sale.client_id)
-->   AND NOT (client.score = 1)
