WITH v AS (SELECT client_id, day FROM visit) SELECT (SELECT count(*) FROM v WHERE client_id = 1), (SELECT max(day) FROM v WHERE client_id = 2)
--> WITH v AS NOT MATERIALIZED (SELECT visit.client_id, visit.day FROM visit)
--> SELECT (SELECT count(*) FROM v WHERE v.client_id = 1) AS count,
-->   (SELECT max(v_1.day) FROM v v_1 WHERE v_1.client_id = 2) AS max

WITH v AS MATERIALIZED (SELECT client_id, count(*) FROM visit GROUP BY 1) SELECT * FROM v WHERE client_id = 1
--> WITH v AS NOT MATERIALIZED (
-->   SELECT visit.client_id, count(*)
-->   FROM visit
-->   GROUP BY visit.client_id
--> )
--> SELECT *
--> FROM v
--> WHERE v.client_id = 1

WITH v AS (SELECT client_id FROM visit) SELECT * FROM v
--> no match

WITH v AS (SELECT client_id FROM visit LIMIT 2) SELECT * FROM v a, v b
--> no match

WITH v AS (SELECT sum(weight) FROM item) SELECT * FROM v a, v b
--> no match

WITH v AS MATERIALIZED (SELECT score FROM client WHERE score > 0) SELECT * FROM v WHERE 4 / score = 2
--> no match

WITH RECURSIVE v(n) AS (SELECT 1 UNION SELECT id FROM v, item WHERE size = n) SELECT * FROM v a, v b
--> no match

WITH a AS (SELECT client_id FROM visit LIMIT 2), v AS (SELECT * FROM a) SELECT * FROM v x, v y
--> no match
