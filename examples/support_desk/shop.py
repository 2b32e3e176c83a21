"""A stand-in for the shop's own API, which shop.yaml describes. Only the desk may reach it."""

from typing import Annotated

from fastapi import FastAPI, Header, HTTPException

app = FastAPI()
orders = {
    ("ann", 7): {"item": "Teapot", "status": "arrived damaged", "refunds": []},
    ("bob", 8): {"item": "Oolong", "status": "on its way", "refunds": []},
}


@app.get("/orders/{number}")
async def get_order(number: int, x_customer: Annotated[str, Header()]) -> dict:
    if (x_customer, number) not in orders:
        raise HTTPException(404, "This customer has no such order.")
    return orders[x_customer, number]


@app.post("/orders/{number}/refund")
async def refund_order(
    number: int, x_customer: Annotated[str, Header()], idempotency_key: Annotated[str, Header()]
) -> dict:
    order = await get_order(number, x_customer)
    if order["refunds"] not in ([], [idempotency_key]):
        raise HTTPException(409, "This order has been refunded already.")
    order["refunds"] = [idempotency_key]
    return {"refunded": order["item"]}
