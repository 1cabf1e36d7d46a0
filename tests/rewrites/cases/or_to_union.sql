SELECT DISTINCT c.id, c.name FROM client c LEFT JOIN visit v ON v.client_id = c.id WHERE c.score = 1 OR v.item_id = 1 ORDER BY c.id DESC
--> SELECT DISTINCT matched.id, matched.name
--> FROM (
-->   SELECT c.id, c.name
-->   FROM client c
-->   LEFT JOIN visit v ON v.client_id = c.id
-->   WHERE c.score = 1
-->   UNION ALL
-->   SELECT c_1.id, c_1.name
-->   FROM client c_1
-->   LEFT JOIN visit v_1 ON v_1.client_id = c_1.id
-->   WHERE v_1.item_id = 1
-->     AND (c_1.score = 1) IS NOT TRUE
--> ) matched
--> ORDER BY matched.id DESC

SELECT count(*) FROM visit WHERE item_id IN (SELECT size FROM item) OR item_id = 2
--> SELECT count(*)
--> FROM (
-->   SELECT
-->   FROM visit
-->   WHERE visit.item_id = 2
-->   UNION ALL
-->   SELECT
-->   FROM visit visit_1
-->   WHERE visit_1.item_id IN (SELECT item.size FROM item)
-->     AND (visit_1.item_id = 2) IS NOT TRUE
--> ) matched

SELECT c.name, count(*) FROM client c JOIN visit v ON v.client_id = c.id OR v.item_id = c.score GROUP BY c.id
--> SELECT matched.name, count(*)
--> FROM (
-->   SELECT c.name, c.id
-->   FROM client c
-->   CROSS JOIN visit v
-->   WHERE v.client_id = c.id
-->   UNION ALL
-->   SELECT c_1.name, c_1.id
-->   FROM client c_1
-->   CROSS JOIN visit v_1
-->   WHERE v_1.item_id = c_1.score
-->     AND (v_1.client_id = c_1.id) IS NOT TRUE
--> ) matched
--> GROUP BY matched.id, matched.name

SELECT id FROM sale WHERE item_id = 1 OR quantity = 2
--> no match

SELECT c.id FROM client c LEFT JOIN visit v ON v.client_id = c.id OR v.item_id = c.score
--> no match

SELECT c.id FROM client c, visit v WHERE c.score = 0 OR v.item_id / c.score = 1
--> no match

SELECT c.id FROM client c, (SELECT item_id FROM visit LIMIT 1) v WHERE c.score = 1 OR v.item_id = 1
--> no match

SELECT c FROM client c, visit v WHERE c.score = 1 OR v.item_id = 1
--> no match

SELECT c.id, (SELECT max(i.size + c.score) FROM item i) FROM client c, visit v WHERE c.score = 1 OR v.item_id = 1 GROUP BY c.id
--> SELECT matched.id, (SELECT max(i.size + matched.score) FROM item i) AS max
--> FROM (
-->   SELECT c.id, c.score
-->   FROM client c, visit v
-->   WHERE c.score = 1
-->   UNION ALL
-->   SELECT c_1.id, c_1.score
-->   FROM client c_1, visit v_1
-->   WHERE v_1.item_id = 1
-->     AND (c_1.score = 1) IS NOT TRUE
--> ) matched
--> GROUP BY matched.id, matched.score
