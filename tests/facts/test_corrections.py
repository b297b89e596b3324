import pytest

CORRECTED = [
    ("Our budget is $5,000.", "Actually, the budget is $6,000."),
    ("Our budget is $5,000.", "Our budget is $6,000."),
    ("The budget for the offsite is $5,000.", "Correction: the budget is now $6,000."),
    ("My budget is $5,000.", "Scratch that, my budget has gone up to $6,000."),
    ("My order number is A-10293.", "Sorry, my order number is A-10239, I misread the label."),
    ("My order number is A-10293.", "Oops, I meant A-10239."),
    ("My order number is A-10293.", "I gave you the wrong order number. It's A-10239."),
    ("The invoice came to $480.", "It was $840, not $480."),
    ("The report is due on March 3.", "The deadline has moved to March 10."),
    ("The launch is on March 3.", "We pushed it from March 3 to April 2."),
    ("The meeting is on Friday.", "Actually the meeting is on Monday."),
    ("There will be 42 guests.", "Make that 45 guests."),
    ("There will be 42 guests.", "Sorry, make that 45."),
    ("My email is a@example.com.", "My new email is b@example.com."),
    ("Never spend more than $500 on a hotel.", "Actually, make that $700."),
    ("The model number is KX-200.", "Correction: the model number is KX-250."),
    ("We decided to use PostgreSQL.", "Actually, let's go with MySQL instead of PostgreSQL."),
    ("Let's go with Stripe for payments.", "Change of plan: we'll use Adyen for payments."),
    ("Let's go with the blue theme.", "Actually, let's go with the green theme instead."),
    ("The hotel is €180 and the food is €90.", "Let's bump food to €120."),
    ("Staging is on port 8081 and prod on port 8443.", "Sorry, staging is 8082, not 8081."),
    ("宿は3万円、食事は8千円です。", "食事は1万2千円に上げましょう。"),
    ("歯医者は2月9日です。", "歯医者、2月18日にずれた。"),
    ("予算は50万円です。", "訂正します。予算は60万円です。"),
    ("予算は50万円です。", "やっぱり60万円でお願いします。"),
    ("旅行の予算は50万円です。", "予算を60万円に変更してください。"),
    ("注文番号はA-10293です。", "すみません、注文番号はA-10239の間違いでした。"),
    ("注文番号はA-10293です。", "A-10293ではなくA-10239でした。"),
    ("納期は3月3日です。", "納期が3月3日から3月10日に変わりました。"),
    ("納期は3月3日です。", "納期は３月１０日に延期になりました。"),
    ("データベースはPostgreSQLに決めました。", "やっぱりデータベースはMySQLにします。"),
]
UNRELATED = [
    ("Our budget is $5,000.", "Actually, the hotel budget is $800."),
    ("The hotel budget is $800.", "The flight budget is now $600."),
    ("The deposit is $500.", "Sorry, the cleaning fee is $80."),
    ("My order number is A-10293.", "My order number is B-55100."),
    ("My order number is A-10293.", "Actually, my sister's order number is B-55100."),
    ("My order number is A-10293.", "Sorry, I have another order, B-55100."),
    ("My order number is A-10293.", "Sorry, my ticket number is T-55100."),
    ("My order number is A-10293.", "Wait, my phone number is 555-201-7788."),
    ("Order A-10293 arrived damaged.", "Now for order B-55100."),
    ("Invoice 1001 is for $40.", "Sorry, invoice 1002 is for $75."),
    ("Order A-1001 ships on March 3.", "Order A-1002 now ships on March 9."),
    ("The launch is on March 3.", "Actually my birthday is on March 9."),
    ("The budget is $5,000.", "Is the budget now $6,000?"),
    ("Alice's email is a@example.com.", "Bob's email is b@example.com."),
    ("We decided to use PostgreSQL.", "Actually, let's go with Redis for the cache."),
    ("Never call me at work.", "Actually, never email me at night."),
    ("ホテルの予算は5万円です。", "すみません、食事の予算は2万円です。"),
    ("注文番号はA-10293です。", "すみません、会員番号はM-55100です。"),
    ("出発は3月3日です。", "帰国は3月10日に変更になりました。"),
]


def test_a_correction_supersedes_and_keeps_history(chat):
    wrong = []
    for number, (old, new) in enumerate(CORRECTED):
        chat = type(chat)(chat.client, f"s{number}")
        chat.say(old)
        chat.say(new)
        facts = chat.facts()
        history = chat.client.get(f"{chat.user_url}/facts/{facts[0]['key']}/history").json()
        values = [each["value"] for each in history["versions"]]
        if len(facts) != 1 or len(values) != 2 or values[0] != old or values[1] not in new:
            wrong.append((old, new))
    assert wrong == []


def test_unrelated_facts_both_stand(chat):
    wrong = []
    for number, (first, second) in enumerate(UNRELATED):
        chat = type(chat)(chat.client, f"s{number}")
        chat.say(first)
        chat.say(second)
        if chat.values() != [first, second]:
            wrong.append((first, second))
    assert wrong == []


def test_a_correction_that_could_mean_either_fact_supersedes_neither(chat):
    chat.say("The hotel budget is $800. The flight budget is $600.")
    chat.say("Actually the budget is $900.")
    assert len(chat.facts()) == 3


def test_a_late_correction_keeps_the_rest_of_its_sentence(chat):
    chat.say("Order A-10293 ships on March 3, and the total is $50.")
    chat.ramble(20)
    chat.say("Sorry, the total is $55.")
    chat.ramble(40)
    (fact,) = chat.context()["parts"]["facts"]
    assert fact["value"] == (
        "Order A-10293 ships on March 3, and the total is …. → Sorry, the total is $55."
    )


@pytest.mark.parametrize(
    ("erased", "current"),
    [(0, "Correction: it is $7,000."), (1, "Correction: it is $7,000."), (2, "Make that $6,000.")],
)
def test_erasing_any_version_leaves_the_latest_of_the_rest(chat, erased, current):
    texts = ["The roof budget is $5,000.", "Make that $6,000.", "Correction: it is $7,000."]
    ids = [chat.say(text) for text in texts]
    chat.erase(ids[erased])
    (fact,) = chat.facts()
    assert fact["value"] == current
    assert fact["background"] == (None if erased == 0 else "The roof budget is ….")


def test_a_fact_said_twice_is_one_and_outlives_either_source(chat):
    first = chat.say("Never call me at work.")
    chat.say("Never call me at work.")
    assert len(chat.facts()) == 1
    chat.erase(first)
    assert chat.values() == ["Never call me at work."]


def test_going_back_to_the_first_value_makes_it_current(chat):
    for text in ("Our budget is $5,000.", "Our budget is $6,000.", "Our budget is $5,000."):
        chat.say(text)
    assert chat.values() == ["Our budget is $5,000."]


def test_the_assistant_neither_doubles_nor_corrects_the_users_facts(chat):
    chat.say("My order number is A-10293.", "Your order A-10293 has been found.")
    chat.say("Thanks.", "Sorry, your order number is B-55100.")
    assert chat.values() == ["My order number is A-10293.", "Sorry, your order number is B-55100."]


def test_a_refrain_does_not_pile_up_versions(chat):
    chat.add(*[{"role": "user", "content": "Never call me at work."}] * 200)
    assert [fact["version"] for fact in chat.facts()] == [3]


def test_the_user_can_correct_what_the_app_edited(chat):
    chat.say("Our budget is $5,000.")
    key = chat.facts()[0]["key"]
    chat.client.put(f"{chat.user_url}/facts/{key}", json={"value": "The budget is $4,500."})
    chat.say("Actually the budget is $6,000.")
    assert chat.values() == ["Actually the budget is $6,000."]
