WITH n AS (SELECT client_id, quantity, count(*) FROM sale GROUP BY 1, 2) SELECT a.client_id, a.count, b.count FROM n a LEFT JOIN n b ON b.client_id = a.client_id AND b.quantity = 2 WHERE a.quantity = 1 AND a.count > 0
--> WITH n AS (
-->   SELECT unfiltered.client_id, unfiltered.quantity, unfiltered.count
-->   FROM (
-->     SELECT sale.client_id, sale.quantity, count(*)
-->     FROM sale
-->     GROUP BY sale.client_id, sale.quantity
-->   ) unfiltered
-->   WHERE unfiltered.quantity = 1 OR unfiltered.quantity = 2
--> )
--> SELECT a.client_id, a.count, b.count
--> FROM n a
--> LEFT JOIN n b ON b.client_id = a.client_id AND b.quantity = 2
--> WHERE a.quantity = 1
-->   AND a.count > 0

WITH n(k, v) AS (SELECT client_id, item_id FROM sale UNION SELECT client_id, item_id FROM visit) SELECT (SELECT count(*) FROM n WHERE k = 1), (SELECT count(*) FROM n WHERE v IS NULL)
--> WITH n AS (
-->   SELECT unfiltered.k, unfiltered.v
-->   FROM (
-->     SELECT sale.client_id, sale.item_id
-->     FROM sale
-->     UNION
-->     SELECT visit.client_id, visit.item_id
-->     FROM visit
-->   ) unfiltered(k, v)
-->   WHERE unfiltered.k = 1 OR unfiltered.v IS NULL
--> )
--> SELECT (SELECT count(*) FROM n WHERE n.k = 1) AS count,
-->   (SELECT count(*) FROM n n_1 WHERE n_1.v IS NULL) AS count

-- WHERE sees the nulls of a LEFT JOIN.
WITH n AS (SELECT * FROM visit) SELECT a.day FROM n a LEFT JOIN n b ON b.client_id = a.item_id WHERE a.is_paid AND b.day IS NULL
--> no match

-- A division might meet a row that a join drops.
WITH n AS MATERIALIZED (SELECT * FROM sale) SELECT n.id FROM n WHERE 6 / quantity > 1
--> no match
