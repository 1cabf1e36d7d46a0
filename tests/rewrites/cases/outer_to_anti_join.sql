SELECT a.id FROM sale a LEFT JOIN sale b ON b.client_id = a.client_id AND b.paid > a.paid WHERE b.id IS NULL
--> SELECT a.id
--> FROM sale a
--> WHERE NOT EXISTS (
-->   SELECT 1
-->   FROM sale b
-->   WHERE b.client_id = a.client_id
-->     AND b.paid > a.paid
--> )

-- A row that matches may have a null there too.
SELECT c.id FROM client c LEFT JOIN sale s ON s.client_id = c.id WHERE s.item_id IS NULL
--> no match

-- A later join may add the nulls.
SELECT i.id FROM client c LEFT JOIN sale s ON s.client_id = c.id RIGHT JOIN item i ON i.id = c.id WHERE s.id IS NULL
--> no match
