-- Two sides.
SELECT c.id, c.name, count(DISTINCT s.id), count(DISTINCT v.day) FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id ORDER BY 3, 1
--> SELECT c.id, c.name, (SELECT count(s.id) FROM sale s WHERE s.client_id = c.id) AS count,
-->   (
-->     SELECT count(DISTINCT v.day)
-->     FROM visit v
-->     WHERE v.client_id = c.id
-->   ) AS count
--> FROM client c
--> ORDER BY 3, c.id
--> (and 1 more)

-- Inner joins drop clients.
SELECT c.id, max(s.price) FROM client c, sale s, visit v WHERE s.client_id = c.id AND v.client_id = c.id GROUP BY c.id HAVING max(s.price) > 0
--> SELECT c.id,
-->   (
-->     SELECT max(s_2.price)
-->     FROM sale s_2
-->     WHERE s_2.client_id = c.id
-->   ) AS max
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale s WHERE s.client_id = c.id)
-->   AND EXISTS (SELECT 1 FROM visit v WHERE v.client_id = c.id)
-->   AND (
-->     SELECT max(s_1.price)
-->     FROM sale s_1
-->     WHERE s_1.client_id = c.id
-->   ) > 0
--> (and 1 more)

-- A side of two tables.
SELECT c.id, count(DISTINCT i.name), min(v.day) FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN item i ON i.id = s.item_id LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id
--> SELECT c.id,
-->   (
-->     SELECT count(DISTINCT i.name)
-->     FROM sale s
-->     LEFT JOIN item i ON i.id = s.item_id
-->     WHERE s.client_id = c.id
-->   ) AS count,
-->   (SELECT min(v.day) FROM visit v WHERE v.client_id = c.id) AS min
--> FROM client c
--> (and 1 more)

-- With one side, any aggregate.
SELECT c.id, count(*), sum(s.price) FROM client c JOIN sale s ON s.client_id = c.id GROUP BY c.id
--> SELECT c.id, (SELECT count(*) FROM sale s_1 WHERE s_1.client_id = c.id) AS count,
-->   (
-->     SELECT sum(s_2.price)
-->     FROM sale s_2
-->     WHERE s_2.client_id = c.id
-->   ) AS sum
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale s WHERE s.client_id = c.id)
--> (and 1 more)

-- The other side multiplies this count.
SELECT c.id, count(s.id) FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id
--> no match

-- The row of nulls counts.
SELECT c.id, count(DISTINCT coalesce(s.id, 0)) FROM client c LEFT JOIN sale s ON s.client_id = c.id GROUP BY c.id
--> no match

-- So it does here.
SELECT c.id, count(*) FROM client c LEFT JOIN sale s ON s.client_id = c.id GROUP BY c.id
--> no match

-- A group has several clients.
SELECT c.name, count(DISTINCT s.item_id) FROM client c LEFT JOIN sale s ON s.client_id = c.id GROUP BY c.name
--> no match

-- The second join may match where the first did not.
SELECT c.id, count(DISTINCT i.id) FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN item i ON i.id = coalesce(s.item_id, 1) GROUP BY c.id
--> no match
