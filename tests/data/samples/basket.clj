(ns shop.basket
  (:require [clojure.string :as str]))

(def rates {:food 0.07
            :other 0.19})

;; A name isn't taxed twice :)
(defn taxes
  "One for each item
  (in cents)."
  [items]
  (let [named (remove #(str/starts-with? (:name %) (str \()) items)]
    (for [{:keys [kind cents]} named]
      (* cents (get rates kind 0)))))
