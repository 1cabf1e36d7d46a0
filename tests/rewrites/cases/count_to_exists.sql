-- Some.
SELECT id FROM client c WHERE (SELECT count(*) FROM sale WHERE client_id = c.id) > 0
--> SELECT c.id
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale WHERE sale.client_id = c.id)

-- None, of a column that may be null.
SELECT id, 0 = (SELECT count(item_id) FILTER (WHERE quantity > 1) FROM sale WHERE client_id = c.id) FROM client c
--> SELECT c.id,
-->   NOT EXISTS (
-->     SELECT 1
-->     FROM sale
-->     WHERE sale.client_id = c.id
-->       AND sale.item_id IS NOT NULL
-->       AND sale.quantity > 1
-->   ) AS "?column?"
--> FROM client c

-- At least three.
SELECT id FROM client c WHERE 3 <= (SELECT count(*) FROM sale WHERE client_id = c.id)
--> SELECT c.id
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale WHERE sale.client_id = c.id OFFSET 2)

-- Fewer than two.
SELECT id FROM client c WHERE (SELECT count(*) FROM visit WHERE client_id = c.id) < 2
--> SELECT c.id
--> FROM client c
--> WHERE NOT EXISTS (SELECT 1 FROM visit WHERE visit.client_id = c.id OFFSET 1)

-- Always true.
SELECT id FROM client c WHERE (SELECT count(*) FROM sale WHERE client_id = c.id) >= 0
--> no match

-- With groups, no row gives null and not 0.
SELECT id FROM client c WHERE (SELECT count(*) FROM sale WHERE client_id = c.id GROUP BY client_id) = 0
--> no match

-- Two rows may have one value.
SELECT id FROM client c WHERE (SELECT count(DISTINCT item_id) FROM sale WHERE client_id = c.id) > 1
--> no match

-- An exact count.
SELECT id FROM client c WHERE (SELECT count(*) FROM sale WHERE client_id = c.id) = 1
--> no match

-- PostgreSQL must find the subquery in GROUP BY.
SELECT (SELECT count(*) FROM sale s WHERE s.client_id = c.id) > 0 FROM client c
GROUP BY (SELECT count(*) FROM sale s WHERE s.client_id = c.id)
--> no match

SELECT CASE WHEN count(item_id) > 0 THEN 'some' ELSE 'none' END FROM sale WHERE price > 0
--> SELECT CASE WHEN EXISTS (SELECT 1 FROM sale WHERE price > 0 AND item_id IS NOT NULL) THEN 'some' ELSE 'none' END

SELECT id FROM client c WHERE coalesce((SELECT count(*)::int FROM (SELECT id FROM sale WHERE client_id = c.id) counted), 0) >= 2
--> SELECT c.id
--> FROM client c
--> WHERE EXISTS (SELECT 1 FROM sale WHERE sale.client_id = c.id OFFSET 1)

SELECT count(*) > 0, max(id) FROM sale
--> no match
