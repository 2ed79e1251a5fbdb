"""The limit on siblings in flight, and who gets a slot."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from agentttc.step.slots import SlotQueue, Slots


async def hold(slots, until):
    async with slots:
        await until.wait()


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


def test_a_freed_slot_goes_to_the_episode_that_holds_fewest():
    async def main():
        queue, never = SlotQueue(), asyncio.Event()
        large, small = Slots(queue, 4, episode="large"), Slots(queue, 4, episode="small")
        tasks = [asyncio.create_task(hold(each, never)) for each in [large] * 20 + [small] * 3]
        await settle()
        assert (large.own, small.own) == (4, 0)
        for task in tasks[:4]:
            task.cancel()
        await settle()
        assert (large.own, small.own, small.others) == (2, 2, 2)

    asyncio.run(main())


def test_a_large_pool_leaves_room_for_a_whole_default_one():
    async def main():
        queue, never = SlotQueue(), asyncio.Event()
        large, small = Slots(queue, 256, episode="large"), Slots(queue, 256, episode="small")
        tasks = [asyncio.create_task(hold(each, never)) for each in [large] * 512 + [small] * 31]
        await settle()
        assert (large.own, small.own) == (224, 31)
        assert not any(task.done() for task in tasks)

    asyncio.run(main())


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 40), st.booleans()), max_size=40))
def test_no_order_of_cancellations_loses_a_slot_or_passes_the_limit(moves):
    async def main():
        queue, end, tasks = SlotQueue(), asyncio.Event(), []
        for episode, cancelled, pause in moves:
            tasks.append(asyncio.create_task(hold(Slots(queue, 3, episode=episode), end)))
            if cancelled < len(tasks):
                tasks[cancelled].cancel()
            if pause:
                await asyncio.sleep(0)
            assert queue.held.total() <= 3
        await settle()
        assert queue.held.total() == min(3, sum(not task.done() for task in tasks))
        end.set()
        await asyncio.gather(*tasks, return_exceptions=True)
        assert not queue.held

    asyncio.run(main())
