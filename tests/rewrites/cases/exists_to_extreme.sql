-- Some earlier sale.
SELECT id FROM sale s WHERE EXISTS (SELECT FROM sale t WHERE t.client_id = s.client_id AND t.paid < s.paid)
--> SELECT s.id
--> FROM sale s
--> LEFT JOIN (
-->   SELECT t.client_id, min(t.paid)
-->   FROM sale t
-->   GROUP BY t.client_id
--> ) per_key ON per_key.client_id = s.client_id
--> WHERE (per_key.min < s.paid) IS TRUE

-- No greater one.
SELECT id FROM sale s WHERE NOT EXISTS (SELECT FROM sale t WHERE t.item_id = s.item_id AND s.price < t.price)
--> SELECT s.id
--> FROM sale s
--> LEFT JOIN (
-->   SELECT t.item_id, max(t.price)
-->   FROM sale t
-->   GROUP BY t.item_id
--> ) per_key ON per_key.item_id = s.item_id
--> WHERE NOT ((s.price < per_key.max) IS TRUE)

-- Another one.
SELECT id, EXISTS (SELECT FROM sale t WHERE t.client_id = s.client_id AND t.item_id <> s.item_id) FROM sale s
--> SELECT s.id, (per_key.min <> s.item_id OR per_key.max <> s.item_id) IS TRUE AS exists
--> FROM sale s
--> LEFT JOIN (
-->   SELECT t.client_id, min(t.item_id), max(t.item_id)
-->   FROM sale t
-->   GROUP BY t.client_id
--> ) per_key ON per_key.client_id = s.client_id

-- Two inequalities must hold of one row.
SELECT id FROM sale s WHERE EXISTS (SELECT FROM sale t WHERE t.client_id = s.client_id AND t.paid < s.paid AND t.price > s.price)
--> no match

-- Text may be compared in another collation.
SELECT id FROM client c WHERE EXISTS (SELECT FROM item i WHERE i.size = c.score AND i.name < c.name)
--> no match

-- Only the CASE keeps the inner subquery from returning several rows.
SELECT CASE WHEN c.score > 9 THEN EXISTS (SELECT FROM sale s WHERE s.client_id = c.id
  AND s.quantity < c.score AND s.item_id = (SELECT id FROM item)) END FROM client c
--> no match
