WITH x AS (SELECT client_id, day, row_number() OVER (PARTITION BY client_id ORDER BY day DESC) AS n FROM visit) SELECT client_id, day FROM x WHERE n = 1
--> WITH x AS (
-->   SELECT distinct_rows.client_id, distinct_rows.day,
-->     row_number() OVER (PARTITION BY distinct_rows.client_id ORDER BY distinct_rows.day DESC) AS n
-->   FROM (
-->     SELECT visit.client_id, visit.day
-->     FROM visit
-->     GROUP BY visit.client_id, visit.day
-->   ) distinct_rows
--> )
--> SELECT x.client_id, x.day
--> FROM x
--> WHERE x.n = 1

SELECT DISTINCT ON (client_id) client_id, day FROM visit WHERE is_paid ORDER BY client_id, day
--> SELECT DISTINCT ON (distinct_rows.client_id) distinct_rows.client_id, distinct_rows.day
--> FROM (
-->   SELECT visit.client_id, visit.day
-->   FROM visit
-->   WHERE visit.is_paid
-->   GROUP BY visit.client_id, visit.day
--> ) distinct_rows
--> ORDER BY distinct_rows.client_id, distinct_rows.day

SELECT * FROM (SELECT day, row_number() OVER (PARTITION BY client_id ORDER BY day) AS n FROM visit) x WHERE n <= 2
--> no match

SELECT DISTINCT ON (client_id) id FROM sale ORDER BY client_id, id
--> no match

SELECT * FROM (SELECT day, rank() OVER (PARTITION BY client_id ORDER BY day) AS n FROM visit) x WHERE n = 1
--> no match
