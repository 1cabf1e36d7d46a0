SELECT id, ARRAY(SELECT day FROM visit WHERE client_id = c.id AND is_paid ORDER BY day) FROM client c WHERE score = 1
--> WITH wanted AS MATERIALIZED (
-->   SELECT visit.client_id, visit.is_paid, visit.day
-->   FROM visit
-->   WHERE visit.is_paid
-->     AND visit.client_id IN (SELECT c.id FROM client c WHERE c.score = 1)
--> )
--> SELECT c_1.id,
-->   ARRAY(
-->     SELECT visit_1.day
-->     FROM wanted visit_1
-->     WHERE visit_1.client_id = c_1.id
-->       AND visit_1.is_paid
-->     ORDER BY visit_1.day
-->   ) AS "array"
--> FROM client c_1
--> WHERE c_1.score = 1

-- As an ORM wraps its rows.
SELECT id, (SELECT json_agg(x) FROM (SELECT day FROM visit WHERE client_id = c.id ORDER BY day) x) FROM client c WHERE id < 3
--> WITH wanted AS MATERIALIZED (
-->   SELECT visit.client_id, visit.day
-->   FROM visit
-->   WHERE visit.client_id < 3
--> )
--> SELECT c.id,
-->   (
-->     SELECT json_agg(x)
-->     FROM (
-->       SELECT visit_1.day
-->       FROM wanted visit_1
-->       WHERE visit_1.client_id = c.id
-->       ORDER BY visit_1.day
-->     ) x
-->   ) AS json_agg
--> FROM client c
--> WHERE c.id < 3

SELECT c.id, v.day FROM client c LEFT JOIN LATERAL (SELECT day FROM visit WHERE client_id = c.id ORDER BY day LIMIT 2) v ON true WHERE score > 0
--> WITH wanted AS MATERIALIZED (
-->   SELECT visit.client_id, visit.day
-->   FROM visit
-->   WHERE visit.client_id IN (SELECT c.id FROM client c WHERE c.score > 0)
--> )
--> SELECT c_1.id, v.day
--> FROM client c_1
--> LEFT JOIN LATERAL (
-->   SELECT visit_1.day
-->   FROM wanted visit_1
-->   WHERE visit_1.client_id = c_1.id
-->   ORDER BY visit_1.day
-->   LIMIT 2
--> ) v ON true
--> WHERE c_1.score > 0

SELECT id FROM client c WHERE score = 1 AND (city_id = 1 OR NOT EXISTS (SELECT FROM visit WHERE client_id = c.id))
--> WITH wanted AS MATERIALIZED (
-->   SELECT visit.client_id
-->   FROM visit
-->   WHERE visit.client_id IN (SELECT c.id FROM client c WHERE c.score = 1)
--> )
--> SELECT c_1.id
--> FROM client c_1
--> WHERE c_1.score = 1
-->   AND (c_1.city_id = 1 OR NOT EXISTS (SELECT FROM wanted visit_1 WHERE visit_1.client_id = c_1.id))

-- No filter narrows the keys.
SELECT id, (SELECT count(*) FROM visit WHERE client_id = c.id) FROM client c
--> no match

-- An index serves it.
SELECT id, (SELECT count(*) FROM sale WHERE client_id = c.id) FROM client c WHERE score = 1
--> no match

-- Rows with other keys count too.
SELECT (SELECT count(*) FROM visit v LEFT JOIN item i ON v.client_id = c.id) FROM client c WHERE score = 1
--> no match

-- A whole row would be of another type.
SELECT (SELECT count(v) FROM visit v WHERE client_id = c.id) FROM client c WHERE score = 1
--> no match
