SELECT client_id, item_id FROM sale INTERSECT SELECT city_id, score::int FROM client ORDER BY 2, 1 LIMIT 3
--> SELECT DISTINCT kept.client_id, kept.item_id
--> FROM (SELECT sale.client_id, sale.item_id FROM sale) kept
--> WHERE EXISTS (
-->   SELECT 1
-->   FROM (
-->     SELECT client.city_id, client.score::int AS score
-->     FROM client
-->   ) listed
-->   WHERE kept.client_id = listed.city_id
-->     AND (kept.item_id = listed.score OR (kept.item_id IS NULL AND listed.score IS NULL))
--> )
--> ORDER BY kept.item_id, kept.client_id
--> LIMIT 3

SELECT item_id FROM sale EXCEPT SELECT client_id FROM visit
--> SELECT DISTINCT kept.item_id
--> FROM (SELECT sale.item_id FROM sale) kept
--> WHERE NOT EXISTS (SELECT 1 FROM visit WHERE kept.item_id = visit.client_id)
-->   AND NOT (kept.item_id IS NULL AND EXISTS (SELECT 1 FROM visit visit_1 WHERE visit_1.client_id IS NULL))

SELECT name, city_id FROM client INTERSECT SELECT code, max(id) FROM city GROUP BY 1
--> SELECT DISTINCT kept.name, kept.city_id
--> FROM (SELECT client.name, client.city_id FROM client) kept
--> WHERE EXISTS (
-->   SELECT 1
-->   FROM (SELECT city.code, max(city.id) FROM city GROUP BY city.code) listed
-->   WHERE kept.name = listed.code
-->     AND (kept.city_id = listed.max OR (kept.city_id IS NULL AND listed.max IS NULL))
--> ) OR (kept.name IS NULL AND EXISTS (
-->   SELECT 1
-->   FROM (
-->     SELECT city_1.code, max(city_1.id)
-->     FROM city city_1
-->     GROUP BY city_1.code
-->   ) listed_1
-->   WHERE listed_1.code IS NULL
-->     AND (kept.city_id = listed_1.max OR (kept.city_id IS NULL AND listed_1.max IS NULL))
--> ))

SELECT item_id FROM sale EXCEPT ALL SELECT client_id FROM visit
--> no match

-- The result is a bigint.
SELECT item_id FROM sale EXCEPT SELECT item_id FROM visit
--> no match
