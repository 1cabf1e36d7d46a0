-- Counts for a few clients.
SELECT c.id, coalesce(n, 0) FROM client c LEFT JOIN (SELECT client_id, count(*) AS n FROM sale GROUP BY 1) g ON g.client_id = c.id WHERE c.score IN (1, 2)
--> SELECT c.id, COALESCE(g.n, 0)
--> FROM client c
--> LEFT JOIN LATERAL (
-->   SELECT sale.client_id, count(*) AS n
-->   FROM sale
-->   WHERE sale.client_id = c.id
-->   GROUP BY sale.client_id
--> ) g ON g.client_id = c.id
--> WHERE c.score IN (1, 2)
--> (and 1 more)

-- A window's partitions, written first.
SELECT c.name, w.id FROM (SELECT id, client_id, rank() OVER (PARTITION BY client_id ORDER BY price) AS r FROM sale) w JOIN client c ON c.id = w.client_id JOIN city t ON t.id = c.city_id WHERE r = 1 AND t.name = 'a'
--> SELECT c.name, w.id
--> FROM client c, city t,
-->   LATERAL (
-->   SELECT sale.id, sale.client_id,
-->     rank() OVER (PARTITION BY sale.client_id ORDER BY sale.price) AS r
-->   FROM sale
-->   WHERE c.id = sale.client_id
--> ) w
--> WHERE c.id = w.client_id
-->   AND t.id = c.city_id
-->   AND w.r = 1
-->   AND t.name = 'a'
--> (and 1 more)

-- A CTE.
WITH g AS (SELECT item_id, client_id, sum(price) AS total FROM sale GROUP BY 1, 2) SELECT i.id, total FROM item i, g WHERE g.item_id = i.id AND i.size < 3
--> SELECT i.id, g.total
--> FROM item i,
-->   LATERAL (
-->   SELECT sale.item_id, sale.client_id, sum(sale.price) AS total
-->   FROM sale
-->   WHERE sale.item_id = i.id
-->   GROUP BY sale.item_id, sale.client_id
--> ) g
--> WHERE g.item_id = i.id
-->   AND i.size < 3
--> (and 1 more)

-- A filter on a side that may be null-extended reduces nothing.
SELECT t.id, n FROM city t LEFT JOIN (client c LEFT JOIN (SELECT client_id, count(*) AS n FROM sale GROUP BY 1) g ON g.client_id = c.id) ON n = t.id WHERE c.score IS NULL
--> SELECT t.id, g.n
--> FROM city t
--> LEFT JOIN (
-->   client c
-->   LEFT JOIN LATERAL (
-->     SELECT sale.client_id, count(*) AS n
-->     FROM sale
-->     WHERE sale.client_id = c.id
-->     GROUP BY sale.client_id
-->   ) g ON g.client_id = c.id
--> ) ON g.n = t.id
--> WHERE c.score IS NULL

-- The join is not on a key.
SELECT c.id FROM client c JOIN (SELECT client_id, count(*) AS n FROM sale GROUP BY 1) g ON g.n = c.id
--> no match

-- One window spans the keys.
SELECT c.id, total FROM client c JOIN (SELECT client_id, sum(count(*)) OVER () AS total FROM sale GROUP BY 1) g ON g.client_id = c.id
--> no match

-- A limit.
SELECT c.id FROM client c JOIN (SELECT client_id FROM sale GROUP BY 1 ORDER BY 1 LIMIT 2) g ON g.client_id = c.id
--> no match

-- The subquery's rows are all kept.
SELECT c.id, n FROM client c FULL JOIN (SELECT client_id, count(*) AS n FROM sale GROUP BY 1) g ON g.client_id = c.id
--> no match

-- With no index, the keys are reduced but not probed.
SELECT c.id, n FROM client c JOIN (SELECT client_id, count(*) AS n FROM visit GROUP BY 1) g ON g.client_id = c.id WHERE c.score = 1
--> SELECT c.id, g.n
--> FROM client c
--> JOIN (
-->   SELECT visit.client_id, count(*) AS n
-->   FROM visit
-->   WHERE visit.client_id IN (SELECT c_1.id FROM client c_1 WHERE c_1.score = 1)
-->   GROUP BY visit.client_id
--> ) g ON g.client_id = c.id
--> WHERE c.score = 1

-- Two probes for one key could settle its ties differently.
SELECT v.day, w.client_id FROM visit v JOIN (SELECT DISTINCT ON (c.id) c.id, s.client_id FROM client c, sale s WHERE s.quantity = c.score) w ON w.id = v.client_id
--> no match

-- The keys come from a CTE.
WITH w AS (SELECT * FROM visit) SELECT w.day, first FROM w, (SELECT client_id, min(day) AS first FROM w GROUP BY 1) g WHERE g.client_id = w.client_id AND w.is_paid
--> WITH w AS (SELECT * FROM visit)
--> SELECT w.day, g.first
--> FROM w,
-->   (
-->   SELECT w_1.client_id, min(w_1.day) AS first
-->   FROM w w_1
-->   WHERE w_1.client_id IN (SELECT w_2.client_id FROM w w_2 WHERE w_2.is_paid)
-->   GROUP BY w_1.client_id
--> ) g
--> WHERE g.client_id = w.client_id
-->   AND w.is_paid

SELECT id FROM sale s WHERE quantity = 1 AND (client_id, paid) IN (SELECT client_id, max(paid) FROM sale GROUP BY 1)
--> SELECT s.id
--> FROM sale s
--> WHERE s.quantity = 1
-->   AND (s.client_id, s.paid) IN (
-->     SELECT sale.client_id, max(sale.paid)
-->     FROM sale
-->     WHERE sale.client_id = s.client_id
-->     GROUP BY sale.client_id
-->   )
--> (and 1 more)
