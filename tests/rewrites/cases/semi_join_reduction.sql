SELECT s.id, v.day, o.id FROM sale s JOIN sale o ON o.item_id = s.item_id JOIN visit v ON v.client_id = s.client_id WHERE v.is_paid
--> SELECT s.id, v.day, o.id
--> FROM sale s
--> JOIN sale o ON o.item_id = s.item_id
--> JOIN visit v ON v.client_id = s.client_id
--> WHERE v.is_paid
-->   AND s.client_id IN (SELECT v_1.client_id FROM visit v_1 WHERE v_1.is_paid)
--> (and 1 more)

SELECT c.name, u.n FROM client c LEFT JOIN (SELECT client_id AS k, count(*) AS n FROM sale GROUP BY 1 EXCEPT SELECT client_id, item_id FROM visit) u ON u.k = c.id WHERE c.score > 1
--> SELECT c.name, u.n
--> FROM client c
--> LEFT JOIN (
-->   SELECT sale.client_id AS k, count(*) AS n
-->   FROM sale
-->   WHERE sale.client_id IN (SELECT c_1.id FROM client c_1 WHERE c_1.score > 1)
-->   GROUP BY sale.client_id
-->   EXCEPT
-->   SELECT visit.client_id, visit.item_id
-->   FROM visit
-->   WHERE visit.client_id IN (SELECT c_2.id FROM client c_2 WHERE c_2.score > 1)
--> ) u ON u.k = c.id
--> WHERE c.score > 1

-- The first rows of a branch are the first of all its keys.
SELECT u.id FROM client c JOIN ((SELECT id FROM sale ORDER BY id LIMIT 2) UNION SELECT count(*)::int FROM visit) u ON u.id = c.id WHERE c.score > 1
--> no match

SELECT s.id FROM sale s LEFT JOIN visit v ON v.client_id = s.client_id AND v.is_paid JOIN item i ON i.id = s.item_id WHERE i.size > 1
--> no match
