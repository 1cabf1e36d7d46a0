SELECT c.id, n FROM client c LEFT JOIN (SELECT client_id, count(*) AS n FROM visit GROUP BY 1) v ON v.client_id = c.id WHERE c.id IN (1, 2)
--> SELECT c.id, v.n
--> FROM client c
--> LEFT JOIN (
-->   SELECT visit.client_id, count(*) AS n
-->   FROM visit
-->   GROUP BY visit.client_id
--> ) v ON v.client_id = c.id AND v.client_id IN (1, 2)
--> WHERE c.id IN (1, 2)

SELECT i.id FROM item i, visit v WHERE v.item_id = i.id AND i.id BETWEEN 1 AND 3
--> SELECT i.id
--> FROM item i, visit v
--> WHERE v.item_id = i.id
-->   AND v.item_id BETWEEN 1 AND 3
-->   AND i.id BETWEEN 1 AND 3

SELECT c.id, v.day FROM client c FULL JOIN visit v ON v.client_id = c.id AND c.id < 2
--> no match

SELECT c.id, v.day FROM client c LEFT JOIN visit v ON v.client_id = c.id AND v.client_id < 2
--> no match

SELECT c.id FROM client c, item i WHERE c.score = i.id AND i.id < '40000'
--> no match

SELECT s.id FROM sale s, item i WHERE s.price = i.weight AND i.weight < 1.5
--> no match
