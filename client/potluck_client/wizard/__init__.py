"""`potluck setup`, a step to a file. Nothing is written until every question is answered."""
