WITH v AS (SELECT client_id FROM visit WHERE is_paid) SELECT c.name FROM v JOIN client c ON c.id = v.client_id
--> WITH v AS MATERIALIZED (SELECT visit.client_id FROM visit WHERE visit.is_paid)
--> SELECT c.name
--> FROM v
--> JOIN client c ON c.id = v.client_id

SELECT c.name FROM client c JOIN (SELECT client_id FROM visit WHERE is_paid) v ON c.id = v.client_id
--> SELECT c.name
--> FROM client c
--> JOIN (
-->   SELECT visit.client_id
-->   FROM visit
-->   WHERE visit.is_paid
-->   OFFSET 0
--> ) v ON c.id = v.client_id

WITH v AS (SELECT score, 4 / score AS share FROM client) SELECT share FROM v WHERE score > 0
--> no match

SELECT * FROM (SELECT score, 4 / score AS share FROM client) v WHERE score > 0
--> no match

SELECT * FROM bought WHERE size = 1
--> no match
