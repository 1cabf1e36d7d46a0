SELECT a.client_id FROM (SELECT client_id, sum(price) AS total FROM sale GROUP BY 1) a WHERE a.total >= (SELECT avg(paid) FROM (SELECT s.client_id, sum(s.price) AS paid FROM sale s GROUP BY 1) b)
--> WITH shared AS (
-->   SELECT sale.client_id, sum(sale.price) AS total
-->   FROM sale
-->   GROUP BY sale.client_id
--> )
--> SELECT a.client_id
--> FROM shared a
--> WHERE a.total >= (SELECT avg(b.paid) FROM shared b(client_id, paid))

SELECT * FROM (SELECT client_id FROM sale GROUP BY 1) a JOIN (SELECT client_id FROM visit GROUP BY 1) b USING (client_id)
--> no match

SELECT a.n, b.n FROM client c, LATERAL (SELECT count(*) AS n FROM sale WHERE client_id = c.id) a, LATERAL (SELECT count(*) AS n FROM sale WHERE client_id = c.id) b
--> no match
