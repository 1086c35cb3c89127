"""Where the model's own samples start. Learning and scoring share none, so a score is on held-out text."""

from typing import NamedTuple


class Openings(NamedTuple):
    prose: list[str]
    requests: list[str]  # for a chat model


def split(text: str) -> list[str]:
    return [opening.strip() for line in text.strip().splitlines() for opening in line.split("|")]


FOR_LEARNING = Openings(
    split("""
    The city council voted on | She opened the door and | Researchers at the university have
    My grandmother always
    In the second half, the visitors | Preheat the oven and | Shares of the company | The old king had
    He was born in | I have been trying to | The album was released | Police said that
    To install the program, | The river rises in | "Where are you going?" | Most children learn
    The president told reporters | It was raining when | Patients with this condition | Last summer we
    The new phone has | During the war, | A good teacher | The court ruled that
    The ship left | If you want to save money, | The film follows | Water is made of
    Dear Ms. | The population of the town | Our team is looking for | The dragon looked at
    According to the report, | Why do so many people | The museum is open | A triangle has
    They met in | The season begins on | This species lives in | I bought this for my
    The government plans to | At night the streets | The function returns | Religion has long
    Her name was | Prices rose by | The best time to visit | The boy and his dog
    In this paper we | After the election, | The game takes place | Honestly, I think
    The church was built | Regular exercise can | Two men were | The storm is expected to
    When the train stopped, | The author argues that | Farmers in the region | Thank you all for
    The planet is | He picked up the | Customers can choose between | The meeting will be held
    """),
    split("""
    Tell me a story about a lighthouse keeper. | How do vaccines work? | Suggest a dinner for four people.
    Write an email asking for a day off. | What should I see in Italy? | Explain inflation to a child.
    Invent a character for a fantasy novel. | Who were the Vikings? | Write a poem about autumn.
    How can I sleep better? | Describe a busy market. | Write a Python function that sorts names.
    A shop sells 12 apples a day. How many in a week? | Give me ideas for a birthday party.
    Compare cats and dogs as pets. | Write a short news report about a flood. | Why is the sky blue?
    Write a review of a restaurant. | Plan my week of study. | Write a dialogue between two old friends.
    What are the causes of climate change? | Make up a biography of a painter.
    I feel nervous about my new job.
    List some animals and where they live. | Advertise a new bicycle. | How is a law made?
    Tell a bedtime story. | What makes a good leader? | Recommend some books and films.
    Explain the rules of football. | Begin a detective story. | How does the internet work?
    """),
)

FOR_SCORING = Openings(
    split("""
    Once upon a time | Officials announced on | The problem with modern | We walked along the
    Scientists have discovered | The bank expects | As a young man, he | Here is how to make
    The novel tells the story of | Nobody in the village | The coach said after | For many years, the
    I never thought that | The software allows users to | An earthquake struck | The history of music
    "Come in," said | Students who want to | The island is known for | One of the main reasons
    Doctors recommend | The army advanced | This week on the show, | Her brother had left
    The bill would require | There are three kinds of | The hotel offers | On the morning of the
    Electric cars are | My favourite thing about | The painting shows | Critics of the plan
    """),
    split("""
    Write a story about a lost robot. | What happens when ice melts? | Help me plan a trip to Japan.
    Draft a letter of complaint to a landlord. | How do I start running? | Describe life in ancient Egypt.
    Create a profile of a fictional customer. | Write a song about the sea. | What is a database?
    Give me a recipe for a cake. | Is it better to rent or to buy? | Summarise the plot of a famous play.
    Write a speech for a wedding. | How do bees make honey? | Tell me something funny that happened today.
    A car travels 60 miles in an hour. How far in three?
    """),
)
