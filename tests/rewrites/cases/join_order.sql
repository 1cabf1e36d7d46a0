-- Each condition stands at its join, and filters stay in WHERE.
SELECT * FROM city t, client c, sale s
WHERE c.city_id = t.id AND s.client_id = c.id AND s.price > 0 AND (s.quantity > c.score OR t.name = 'a');
--> SELECT *
--> FROM city t
--> JOIN client c ON c.city_id = t.id
--> JOIN sale s ON s.client_id = c.id AND (s.quantity > c.score OR t.name = 'a')
--> WHERE s.price > 0
--> (and 2 more)

-- An equality that only follows from others gives its join a condition.
SELECT count(*) FROM sale s, visit v, client c WHERE s.client_id = c.id AND v.client_id = c.id;
--> SELECT count(*)
--> FROM sale s
--> JOIN visit v ON s.client_id = v.client_id
--> JOIN client c ON s.client_id = c.id
--> (and 2 more)

-- None follows through a float, which several integers may equal.
SELECT s.id FROM sale s, visit v, item i WHERE s.item_id = i.weight AND v.item_id = i.weight;
--> SELECT s.id
--> FROM sale s
--> CROSS JOIN visit v
--> JOIN item i ON s.item_id = i.weight AND v.item_id = i.weight
--> (and 2 more)

-- Two columns of one table are in a class.
SELECT s.id FROM sale s JOIN visit v ON s.client_id = v.item_id JOIN item i ON i.id = v.item_id
WHERE s.item_id = i.id AND s.quantity = s.quantity;
--> SELECT s.id
--> FROM sale s
--> JOIN visit v ON s.client_id = v.item_id
--> JOIN item i ON s.client_id = i.id
--> WHERE s.quantity = s.quantity
-->   AND s.client_id = s.item_id
--> (and 2 more)

SELECT * FROM sale JOIN visit USING (client_id, item_id) JOIN client c ON c.id = client_id;
--> SELECT sale.client_id, visit.item_id, sale.id, sale.price, sale.quantity, sale.paid,
-->   visit.day, visit.is_paid, c.*
--> FROM sale
--> JOIN visit ON sale.client_id = visit.client_id AND sale.item_id = visit.item_id
--> JOIN client c ON sale.client_id = c.id
--> (and 2 more)

-- A test of a left join's right side stays above that join.
SELECT c.id, t.name FROM client c LEFT JOIN sale s ON s.client_id = c.id AND c.score > 1
JOIN city t ON t.id = c.city_id AND s.id IS NULL LEFT JOIN item i ON i.id = coalesce(s.item_id, 1);
--> SELECT c.id, t.name
--> FROM client c
--> LEFT JOIN sale s ON s.client_id = c.id AND c.score > 1
--> JOIN city t ON t.id = c.city_id
--> LEFT JOIN item i ON i.id = COALESCE(s.item_id, 1)
--> WHERE s.id IS NULL
--> (and 2 more)

-- So does an equality that makes it an inner join.
SELECT c.id FROM client c LEFT JOIN sale s ON s.client_id = c.id, item i
WHERE s.quantity = c.score AND i.id = s.item_id;
--> SELECT c.id
--> FROM client c
--> LEFT JOIN sale s ON s.client_id = c.id
--> JOIN item i ON i.id = s.item_id
--> WHERE s.quantity = c.score

-- A full join moves as a whole.
SELECT * FROM client c FULL JOIN item USING (id) JOIN visit v ON v.item_id = id
JOIN city t ON t.id = v.client_id;
--> SELECT COALESCE(c.id, item.id) AS id, c.city_id, c.name, c.score, c.joined, item.name,
-->   item.size, item.weight, v.*, t.*
--> FROM client c
--> FULL JOIN item ON c.id = item.id
--> JOIN visit v ON v.item_id = COALESCE(c.id, item.id)
--> JOIN city t ON t.id = v.client_id
--> (and 1 more)

SELECT c.id, last.id FROM city t JOIN client c ON c.city_id = t.id,
LATERAL (SELECT max(s.id) AS id FROM sale s WHERE s.client_id = c.id) last, generate_series(1, t.id) n;
--> SELECT c.id, last.id
--> FROM city t
--> JOIN client c ON c.city_id = t.id
--> CROSS JOIN LATERAL (SELECT max(s.id) AS id FROM sale s WHERE s.client_id = c.id) last
--> CROSS JOIN generate_series(1, t.id) AS n
--> (and 4 more)

-- IN and EXISTS are joins too.
SELECT c.id FROM client c JOIN sale s ON s.client_id = c.id
WHERE c.city_id IN (SELECT id FROM city WHERE name = 'a')
  AND NOT EXISTS (SELECT FROM visit v WHERE v.item_id = s.item_id);
--> SELECT c.id
--> FROM client c
--> JOIN sale s ON s.client_id = c.id AND c.city_id IN (SELECT city.id FROM city WHERE city.name = 'a')
--> WHERE NOT EXISTS (SELECT FROM visit v WHERE v.item_id = s.item_id)
--> (and 4 more)

-- A subquery that reuses an alias of the outer query.
SELECT c.id FROM city c WHERE 0 < (
  SELECT count(*) FROM sale s JOIN item i ON i.id = s.item_id AND i.name = c.name, client c
  WHERE c.id = s.client_id);
--> SELECT c.id
--> FROM city c
--> WHERE 0 < (
-->   SELECT count(*)
-->   FROM sale s
-->   JOIN item i ON i.id = s.item_id
-->   JOIN client c_1 ON c_1.id = s.client_id
-->   WHERE i.name = c.name
--> )
--> (and 1 more)

-- PostgreSQL picks the sides of a join itself.
SELECT * FROM client c JOIN sale s ON s.client_id = c.id;
--> no match

-- The joins of a view are not the query's to change.
SELECT * FROM bought;
--> no match
