-- Two sides.
SELECT c.id, c.name, count(DISTINCT s.id), count(DISTINCT v.day) FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id ORDER BY 3, 1
--> SELECT c.id, c.name, COALESCE(per_key.count, 0) AS count,
-->   COALESCE(per_key_1.count, 0) AS count
--> FROM client c
--> LEFT JOIN (
-->   SELECT s.client_id, count(s.id)
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) per_key ON per_key.client_id = c.id
--> LEFT JOIN (
-->   SELECT v.client_id, count(DISTINCT v.day)
-->   FROM visit v
-->   GROUP BY v.client_id
--> ) per_key_1 ON per_key_1.client_id = c.id
--> ORDER BY 3, c.id
--> (and 1 more)

-- Inner joins drop clients.
SELECT c.id, max(s.price) FROM client c, sale s, visit v WHERE s.client_id = c.id AND v.client_id = c.id GROUP BY c.id HAVING max(s.price) > 0
--> SELECT c.id, per_key.max
--> FROM client c,
-->   (
-->   SELECT s.client_id, max(s.price)
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) per_key,
-->   (SELECT v.client_id FROM visit v GROUP BY v.client_id) per_key_1
--> WHERE per_key.client_id = c.id
-->   AND per_key_1.client_id = c.id
-->   AND per_key.max > 0
--> (and 1 more)

-- A side of two tables.
SELECT c.id, count(DISTINCT i.name), min(v.day) FROM client c LEFT JOIN sale s ON s.client_id = c.id LEFT JOIN item i ON i.id = s.item_id LEFT JOIN visit v ON v.client_id = c.id GROUP BY c.id
--> SELECT c.id, COALESCE(per_key.count, 0) AS count, per_key_1.min
--> FROM client c
--> LEFT JOIN (
-->   SELECT s.client_id, count(DISTINCT i.name)
-->   FROM sale s
-->   LEFT JOIN item i ON i.id = s.item_id
-->   GROUP BY s.client_id
--> ) per_key ON per_key.client_id = c.id
--> LEFT JOIN (
-->   SELECT v.client_id, min(v.day)
-->   FROM visit v
-->   GROUP BY v.client_id
--> ) per_key_1 ON per_key_1.client_id = c.id
--> (and 1 more)

-- With one side, any aggregate.
SELECT c.id, count(*), sum(s.price) FROM client c JOIN sale s ON s.client_id = c.id WHERE c.score > 0 GROUP BY c.id
--> SELECT c.id, (SELECT count(*) FROM sale s_1 WHERE s_1.client_id = c.id) AS count,
-->   (
-->     SELECT sum(s_2.price)
-->     FROM sale s_2
-->     WHERE s_2.client_id = c.id
-->   ) AS sum
--> FROM client c
--> WHERE c.score > 0
-->   AND EXISTS (SELECT 1 FROM sale s WHERE s.client_id = c.id)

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

-- Two copies of the subquery could keep different rows.
SELECT c.id, count(s.item_id), max(s.item_id) FROM client c JOIN (SELECT * FROM sale LIMIT 3) s ON s.client_id = c.id GROUP BY c.id
--> no match

-- One aggregate, shown twice.
SELECT c.id, max(s.price) AS a, max(s.price) AS b FROM client c LEFT JOIN sale s ON s.client_id = c.id WHERE c.score > 0 GROUP BY c.id ORDER BY b, 1
--> SELECT c.id, (SELECT max(s.price) FROM sale s WHERE s.client_id = c.id) AS a,
-->   (
-->     SELECT max(s_1.price)
-->     FROM sale s_1
-->     WHERE s_1.client_id = c.id
-->   ) AS b
--> FROM client c
--> WHERE c.score > 0
--> ORDER BY a, c.id
--> (and 1 more)
