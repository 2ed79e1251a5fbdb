from hypothesis import given
from hypothesis import strategies as st

from agentttc.adapters.proxy.episodes import Episodes

TASK = [{"role": "system", "content": "Fix bugs."}, {"role": "user", "content": "This one."}]


def said(text):
    return {"role": "assistant", "content": text}


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=60))
def test_interleaved_runs_of_one_task_keep_their_episodes_through_retries(turns):
    episodes, histories, names = Episodes(), {}, {}
    for number, (agent, fails) in enumerate(turns):
        history = histories.setdefault(agent, list(TASK))
        episode = episodes.continued_by(history)
        assert episode == names[agent] if agent in names else episode not in names.values()
        if not fails:
            names[agent] = episode
            episodes.remember(episode, history, said(f"Reply {number}"))
            history += [said(f"Reply {number}"), {"role": "user", "content": "Output"}]


def test_runs_that_got_the_same_reply_are_not_merged():
    episodes = Episodes()
    for name in ("finished", "a", "b"):
        episodes.remember(name, TASK, said("ls"))
    assert {episodes.continued_by([*TASK, said("ls")]) for _ in "ab"} == {"a", "b"}


def test_an_agent_may_strip_the_thought_and_add_replies_of_its_own():
    episodes = Episodes()
    episodes.remember("a", TASK, said("<think>Hm.</think>\n\nDone.\n"))
    assert episodes.continued_by([*TASK, said("Done."), *TASK[1:], said("Ok.")]) == "a"
