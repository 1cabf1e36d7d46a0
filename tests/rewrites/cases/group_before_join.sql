-- HAVING comes before the join.
SELECT c.id, c.name, s.paid, count(*), stddev(s.quantity) FROM sale s JOIN client c ON c.id = s.client_id WHERE s.price > 0 GROUP BY c.id, s.paid HAVING count(*) > 1 AND count(*) <> c.score
--> SELECT c.id, c.name, grouped.paid, grouped.count, grouped.stddev
--> FROM (
-->   SELECT s.paid, s.client_id, count(*), stddev(s.quantity)
-->   FROM sale s
-->   WHERE s.price > 0
-->   GROUP BY s.paid, s.client_id
-->   HAVING count(*) > 1
--> ) grouped,
-->   client c
--> WHERE c.id = grouped.client_id
-->   AND grouped.count <> c.score

-- A chain of keys, with a LEFT JOIN.
SELECT s.client_id, t.name, sum(price) FROM sale s JOIN client c ON c.id = s.client_id LEFT JOIN city t ON t.id = c.city_id GROUP BY 1, 2 ORDER BY 3, 1
--> SELECT grouped.client_id, t.name, grouped.sum
--> FROM (
-->   SELECT s.client_id, sum(s.price)
-->   FROM sale s
-->   GROUP BY s.client_id
--> ) grouped
--> JOIN client c ON c.id = grouped.client_id
--> LEFT JOIN city t ON t.id = c.city_id
--> ORDER BY grouped.sum, grouped.client_id

-- Clients may share a name.
SELECT c.name, count(*) FROM sale s JOIN client c ON c.id = s.client_id GROUP BY c.name
--> no match

-- The join reads a column that varies in a group.
SELECT c.id, count(*) FROM sale s JOIN client c ON c.id = s.client_id AND s.quantity > c.score GROUP BY c.id
--> no match

-- A client with no sale has a group too.
SELECT c.id, count(*) FROM client c LEFT JOIN sale s ON c.id = s.client_id GROUP BY c.id
--> no match

-- The join may drop the rows that would divide by zero.
SELECT i.id, sum(10 / quantity) FROM sale s JOIN item i ON i.id = s.item_id GROUP BY i.id
--> no match
