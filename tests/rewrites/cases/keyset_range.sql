SELECT id FROM sale WHERE quantity < 2 OR (quantity = 2 AND id < 3) ORDER BY quantity DESC, id DESC LIMIT 2
--> SELECT id
--> FROM sale
--> WHERE (quantity < 2 OR (quantity = 2 AND id < 3))
-->   AND quantity <= 2
--> ORDER BY quantity DESC, id DESC
--> LIMIT 2

SELECT id FROM client WHERE 'a' < name OR (name = 'a' AND (score > 1 OR (score = 1 AND id > 2)))
--> SELECT id
--> FROM client
--> WHERE ('a' < name OR (name = 'a' AND (score > 1 OR (score = 1 AND id > 2))))
-->   AND name >= 'a'

SELECT id FROM sale WHERE paid > '2020-03-01' OR (paid = '2020-02-29 23:59:59.9Z' AND id > 1)
--> SELECT id
--> FROM sale
--> WHERE (paid > '2020-03-01' OR (paid = '2020-02-29 23:59:59.9Z' AND id > 1))
-->   AND paid >= LEAST('2020-03-01', '2020-02-29 23:59:59.9Z', NULL::timestamptz)

SELECT id FROM sale WHERE item_id < 2 OR (item_id = 2 AND id < 3) OR item_id IS NULL
--> no match

SELECT id FROM sale WHERE quantity < 2 OR quantity > 2
--> no match

SELECT id FROM sale WHERE quantity < 2 OR (item_id = 2 AND id < 3)
--> no match
