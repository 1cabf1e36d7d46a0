-- An integer column that is compared with a fraction is cast, and loses its index.
SELECT w FROM teams WHERE yearid = 2001;
--> Index Scan teams

SELECT w FROM teams WHERE yearid = 2001.0;
--> Seq Scan teams

SELECT w FROM teams WHERE yearid IN (2001, 2002.5);
--> Seq Scan teams
