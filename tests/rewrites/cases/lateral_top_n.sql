SELECT DISTINCT ON (s.client_id) s.client_id, s.id FROM sale s JOIN client c ON c.id = s.client_id WHERE c.score > 0 ORDER BY s.client_id, s.id DESC
--> SELECT DISTINCT ON (s_1.client_id) s_1.client_id, s_1.id
--> FROM client c,
-->   LATERAL (
-->   SELECT s.client_id, s.id
-->   FROM sale s
-->   WHERE c.id = s.client_id
-->   ORDER BY s.id DESC
-->   LIMIT 1
--> ) s_1
--> WHERE c.score > 0
--> ORDER BY s_1.client_id, s_1.id DESC

SELECT DISTINCT ON (c.id) c.id, v.day, v.item_id FROM client c LEFT JOIN visit v ON v.client_id = c.id ORDER BY c.id, v.day DESC
--> SELECT DISTINCT ON (c.id) c.id, v_1.day, v_1.item_id
--> FROM client c
--> LEFT JOIN LATERAL (
-->   SELECT v.day, v.item_id
-->   FROM visit v
-->   WHERE v.client_id = c.id
-->   ORDER BY v.day DESC
-->   LIMIT 1
--> ) v_1 ON true
--> ORDER BY c.id, v_1.day DESC

SELECT c.name, x.id, x.paid FROM client c JOIN (SELECT s.*, row_number() OVER (PARTITION BY client_id ORDER BY paid DESC) AS n FROM sale s) x ON x.client_id = c.id AND x.n = 1
--> SELECT c.name, x.id, x.paid
--> FROM client c,
-->   LATERAL (
-->   SELECT first.*,
-->     row_number() OVER (PARTITION BY first.client_id ORDER BY first.paid DESC) AS n
-->   FROM (
-->     SELECT s.id, s.client_id, s.item_id, s.price, s.quantity, s.paid
-->     FROM sale s
-->     WHERE s.client_id = c.id
-->     ORDER BY s.paid DESC
-->     LIMIT 1
-->   ) first
--> ) x
--> WHERE x.client_id = c.id
-->   AND x.n = 1

WITH x AS (SELECT id, item_id, row_number() OVER (PARTITION BY item_id ORDER BY id) AS n FROM sale) SELECT v.day, x.id, n FROM visit v LEFT JOIN x ON x.item_id = v.item_id AND n < 3
--> SELECT v.day, x.id, x.n
--> FROM visit v
--> LEFT JOIN LATERAL (
-->   SELECT first.id, first.item_id,
-->     row_number() OVER (PARTITION BY first.item_id ORDER BY first.id) AS n
-->   FROM (
-->     SELECT sale.id, sale.item_id
-->     FROM sale
-->     WHERE sale.item_id = v.item_id
-->     ORDER BY sale.id
-->     LIMIT 2
-->   ) first
--> ) x ON x.item_id = v.item_id AND x.n < 3

SELECT * FROM (SELECT c.name, s.id, row_number() OVER (PARTITION BY c.id ORDER BY s.id) AS n FROM client c JOIN sale s ON s.client_id = c.id) x WHERE n = 2
--> SELECT *
--> FROM (
-->   SELECT c.name, s_1.id, row_number() OVER (PARTITION BY c.id ORDER BY s_1.id) AS n
-->   FROM client c,
-->     LATERAL (
-->     SELECT s.id
-->     FROM sale s
-->     WHERE s.client_id = c.id
-->     ORDER BY s.id
-->     LIMIT 2
-->   ) s_1
--> ) x
--> WHERE x.n = 2

SELECT v.day, x.id FROM visit v JOIN (SELECT id, item_id, row_number() OVER (PARTITION BY item_id ORDER BY paid) AS n FROM sale) x ON x.item_id = v.item_id AND n = 1
--> no match

SELECT x.id FROM item i JOIN (SELECT id, item_id, row_number() OVER (PARTITION BY client_id ORDER BY id) AS n FROM sale) x ON x.item_id = i.id AND n = 1
--> no match

SELECT x.id, total FROM item i JOIN (SELECT id, item_id, count(*) OVER (PARTITION BY item_id) AS total, row_number() OVER (PARTITION BY item_id ORDER BY id) AS n FROM sale) x ON x.item_id = i.id AND n = 1
--> no match

SELECT x.id FROM item i JOIN (SELECT id, item_id, row_number() OVER (PARTITION BY item_id ORDER BY id) AS n FROM sale) x ON x.item_id = i.id AND n > 1
--> no match

SELECT DISTINCT ON (s.quantity) s.quantity, s.id FROM sale s JOIN client c ON c.id = s.client_id ORDER BY s.quantity, s.id
--> no match

SELECT c.id, max(s.paid) FROM client c LEFT JOIN sale s ON s.client_id = c.id GROUP BY c.id
--> SELECT c.id, max(s_1.paid)
--> FROM client c
--> LEFT JOIN LATERAL (
-->   SELECT s.paid
-->   FROM sale s
-->   WHERE s.client_id = c.id
-->   ORDER BY s.paid DESC NULLS LAST
-->   LIMIT 1
--> ) s_1 ON true
--> GROUP BY c.id

SELECT v.day, x.id FROM visit v JOIN (SELECT id, item_id, rank() OVER (PARTITION BY item_id ORDER BY quantity) AS n FROM sale) x ON x.item_id = v.item_id AND n <= 2
--> SELECT v.day, x.id
--> FROM visit v,
-->   LATERAL (
-->   SELECT first.id, first.item_id,
-->     rank() OVER (PARTITION BY first.item_id ORDER BY first.quantity) AS n
-->   FROM (
-->     SELECT sale.id, sale.item_id, sale.quantity
-->     FROM sale
-->     WHERE sale.item_id = v.item_id
-->     ORDER BY sale.quantity
-->     FETCH FIRST (2) ROWS WITH TIES
-->   ) first
--> ) x
--> WHERE x.item_id = v.item_id
-->   AND x.n <= 2
