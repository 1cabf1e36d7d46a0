SELECT count(*) FROM (SELECT s.id, c.name FROM sale s JOIN client c ON c.id = s.client_id ORDER BY c.name) page
--> SELECT count(*)
--> FROM (SELECT 1 AS one FROM sale s) page

SELECT max(score) FROM (SELECT c.score, count(s.id) FROM client c LEFT JOIN sale s ON s.client_id = c.id GROUP BY c.id) page
--> SELECT max(page.score)
--> FROM (SELECT c.score FROM client c GROUP BY c.id) page

SELECT count(*) FROM (SELECT c.id, s.price FROM client c LEFT JOIN sale s ON s.client_id = c.id) page
--> no match

SELECT sum(id) FROM (SELECT id FROM sale ORDER BY id LIMIT 2) page
--> no match
