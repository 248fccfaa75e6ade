"""The kinds of event that have a meaning of their own, under the spellings that shops and trackers use."""

import re
import unicodedata
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache


class Kind(IntEnum):
    """The lower-case name is the usual spelling."""

    OTHER = 0
    VIEW = 1
    CART = 2
    PURCHASE = 3
    LIKE = 4
    DISLIKE = 5
    IMPRESSION = 6
    RETURN = 7
    REMOVE_FROM_CART = 8
    UNLIKE = 9
    WISHLIST = 10
    REMOVE_FROM_WISHLIST = 11


REVERSALS = (Kind.RETURN, Kind.REMOVE_FROM_CART, Kind.UNLIKE, Kind.REMOVE_FROM_WISHLIST)
_WEIGHTS = {
    Kind.VIEW: 0.3,
    Kind.CART: 0.6,
    Kind.DISLIKE: -1.0,
    **dict.fromkeys([Kind.IMPRESSION, *REVERSALS], 0.0),
}
USUAL_WEIGHTS = {kind.name.lower(): weight for kind, weight in _WEIGHTS.items()}
_SPELLINGS = {
    Kind.VIEW: "view viewed view_item item_view item_viewed view_product viewed_product product_view "
    "product_viewed view_content page_view detail detail_view detail_page_view pv click clicked "
    "select_item product_click product_clicked select_promotion promotion_clicked view_cart cart_viewed",
    Kind.CART: "cart add_to_cart added_to_cart add_cart cart_add add_to_basket add_to_bag product_added "
    "product_added_to_cart begin_checkout checkout_started started_checkout initiate_checkout "
    "add_shipping_info add_payment_info",
    Kind.PURCHASE: "purchase purchased purchase_complete buy bought order ordered order_completed "
    "completed_order placed_order ordered_product product_purchased checkout_completed transaction sale",
    Kind.LIKE: "like liked thumbs_up upvote favorite favourite star rate rated rating review "
    "product_reviewed",
    Kind.DISLIKE: "dislike disliked thumbs_down downvote not_interested",
    Kind.IMPRESSION: "impression impressions shown view_item_list product_list_viewed product_impression "
    "view_promotion promotion_viewed",
    Kind.RETURN: "return returned refund refunded order_refunded refunded_order order_cancelled "
    "order_canceled cancelled_order product_returned cancel cancelled canceled cancellation",
    Kind.REMOVE_FROM_CART: "remove_from_cart removed_from_cart cart_remove remove_from_basket "
    "product_removed product_removed_from_cart",
    Kind.UNLIKE: "unlike unliked unfavorite unfavourite unstar",
    Kind.WISHLIST: "wishlist wishlisted add_to_wishlist added_to_wishlist wishlist_add "
    "product_added_to_wishlist",
    Kind.REMOVE_FROM_WISHLIST: "remove_from_wishlist removed_from_wishlist wishlist_remove "
    "product_removed_from_wishlist",
}
_KINDS = {word.replace("_", ""): kind for kind, words in _SPELLINGS.items() for word in words.split()}


@lru_cache(maxsize=1024)
def kind_of(spelling: str) -> Kind:
    """Letter case, spaces and punctuation make no difference: `AddToCart` is `add_to_cart`."""
    letters = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", spelling).lower())
    return _KINDS.get(letters, Kind.OTHER)


def weight_of(spelling: str, overrides: Mapping[str, float]) -> float:
    """An override under a kind's usual spelling covers its other spellings too."""
    kind = kind_of(spelling)
    usual = _WEIGHTS.get(kind, 1.0)
    return overrides.get(spelling, overrides.get(kind.name.lower(), usual) if kind else usual)
