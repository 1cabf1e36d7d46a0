SELECT id FROM item i WHERE NOT EXISTS (SELECT FROM sale s WHERE s.price > 0 AND (s.item_id = i.id OR s.client_id = i.id))
--> SELECT i.id
--> FROM item i
--> WHERE NOT EXISTS (
-->     SELECT 1
-->     FROM sale s
-->     WHERE s.price > 0
-->       AND s.item_id = i.id
-->   )
-->   AND NOT EXISTS (
-->     SELECT 1
-->     FROM sale s_1
-->     WHERE s_1.price > 0
-->       AND s_1.client_id = i.id
-->   )

SELECT id FROM item i WHERE EXISTS (SELECT FROM sale s WHERE s.item_id = i.id OR s.client_id = i.id OFFSET 1)
--> no match
