// The parts of the API's answers that the console reads, and what a page is.

/**
 * @typedef {object} Grant What a key may do.
 * @property {string | null} id
 * @property {string} name
 * @property {string[]} scopes
 * @property {string[] | null} categories
 * @property {number | null} [max_recipients]
 * @property {string | null} expires_at
 *
 * @typedef {{ name: string, channels: string[], version: string, key: string, grant?: Grant }} Account
 *   An app, and the key to it.
 *
 * @typedef {object} Visit
 * @property {Account} account
 * @property {string} id What follows the page's name in the address.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the page is left.
 *
 * @typedef {(visit: Visit) => import("./dom.js").Child[]} Page
 *
 * @typedef {"success" | "failed" | "cancelled" | "pending"} Outcome
 * @typedef {Record<"failures" | "cancellations", Record<string, number>>} Reasons
 * @typedef {Record<Outcome | "total" | "gone_410" | "attempts", number> & Reasons} Stats
 * @typedef {{ code: string, field: string | null, detail: string }} Warning
 * @typedef {{ id: string, title: string, url?: string }} Action
 *
 * @typedef {object} Content A notification, or what one language changes in it.
 * @property {string} [title]
 * @property {string} [body]
 * @property {string} [url]
 * @property {string} [icon]
 * @property {string} [image]
 * @property {string | false} [sound]
 * @property {number | string} [badge]
 * @property {string} [thread]
 * @property {string} [ios_category]
 * @property {string} [android_channel]
 * @property {Action[]} [actions]
 *
 * @typedef {{ seed: string, from?: number, to?: number }} Band A share of the people, in percent.
 *
 * @typedef {object} AudienceSummary A segment's has the lists of names too, if the key may see them.
 * @property {boolean} [all]
 * @property {string[]} [topics]
 * @property {string[]} [except_topics]
 * @property {string[]} [except_destinations]
 * @property {string[]} [channels]
 * @property {Record<string, any>} [where]
 * @property {number} [user_count]
 * @property {number} [subscription_count]
 * @property {number} [recipient_count]
 * @property {number} [except_user_count]
 * @property {string[]} [users]
 * @property {string[]} [subscriptions]
 * @property {string[]} [except_users]
 * @property {Band} [sample]
 * @property {{ broadcast: string, clicked: boolean }} [after]
 * @property {string} [segment]
 * @property {string[]} [segment_topics] The segment's, if the broadcast had topics as well.
 * @property {Band} [segment_sample] The segment's, if the broadcast had a band as well.
 *
 * @typedef {{ name: string, audience: AudienceSummary }} SavedSegment
 *
 * @typedef {"notification" | "locales" | "variants" | "data" | "fcm" | "apns" | "webpush" | "category" | "ttl"
 *   | "priority" | "delivery" | "collapse_key" | "track" | "default_timezone"} MessageMember
 * @typedef {Partial<Pick<Broadcast, MessageMember>>} Message
 * @typedef {Message & { name: string }} Template
 *
 * @typedef {object} LiveActivity
 * @property {string} event
 * @property {string} id
 * @property {object} [state]
 * @property {string} [type]
 * @property {object} [attributes]
 * @property {string} [stale_at]
 * @property {string} [dismiss_at]
 * @property {number} [relevance]
 *
 * @typedef {Record<"success" | "failed" | "cancelled" | "clicked", number>} Figures
 * @typedef {Figures & { day: string, category: string | null, channel: string }} DailyFigures
 *
 * @typedef {{ received: number, clicked: number }} Engagement
 * @typedef {{ stats: Stats, engagement: Engagement | null }} VariantStats
 *
 * @typedef {object} Variant
 * @property {string} name
 * @property {number} weight
 * @property {Content | null} notification
 * @property {Record<string, Content> | null} locales
 *
 * @typedef {object} Broadcast
 * @property {string} id
 * @property {string} state
 * @property {string | null} name
 * @property {string | null} category
 * @property {string | null} retry_of
 * @property {string[]} retries
 * @property {string | null} replaced_by
 * @property {{ cause: string, destination: string, until: string | null }[]} [waiting]
 * @property {string} created_by
 * @property {string | null} created_by_id
 * @property {string} created_at
 * @property {string} send_at
 * @property {string | null} first_due_at
 * @property {string | null} finished_at
 * @property {string | null} expires_at
 * @property {Stats} stats
 * @property {Record<string, Stats>} channels
 * @property {AudienceSummary} audience
 * @property {Content | null} notification
 * @property {Record<string, Content> | null} locales
 * @property {object | null} data
 * @property {object | null} fcm
 * @property {object | null} apns
 * @property {object | null} webpush
 * @property {boolean} template
 * @property {boolean} track
 * @property {Variant[] | null} variants
 * @property {Engagement} [engagement]
 * @property {Record<string, VariantStats>} [variant_stats]
 * @property {number} ttl
 * @property {string} priority
 * @property {string} delivery
 * @property {number | null} rate
 * @property {string | null} collapse_key
 * @property {string | null} local_time
 * @property {string | null} local_date
 * @property {string | null} default_timezone
 * @property {string | null} replaces
 * @property {string | null} [reference]
 * @property {number | null} [digest_count]
 * @property {string | null} [template_name]
 * @property {number | null} [max_recipients]
 * @property {LiveActivity | null} [live_activity]
 * @property {Warning[]} [warnings]
 *
 * @typedef {object} Delivery
 * @property {string | null} subscription
 * @property {string | null} [user]
 * @property {number} [recipient]
 * @property {string} destination
 * @property {string} outcome
 * @property {string | null} reason
 * @property {number} attempts
 * @property {number | null} provider_status
 * @property {string | null} provider_message
 * @property {string | null} at
 * @property {string} [waiting]
 * @property {string} [due_at]
 * @property {string | null} variant
 * @property {string | null} received_at
 * @property {string | null} clicked_at
 *
 * @typedef {object} Webhook
 * @property {string} name
 * @property {string} url
 * @property {string[]} events
 * @property {boolean} [disabled]
 * @property {number} backlog
 * @property {string | null} oldest_at
 * @property {string | null} last_error
 * @property {string | null} last_error_at
 * @property {string | null} last_success_at
 *
 * @typedef {object} Category
 * @property {string} name
 * @property {string} [title]
 * @property {string} [description]
 * @property {string} [parent]
 * @property {{ limit: number, per: string } | null} cap
 * @property {{ from: string, until: string } | null} quiet_hours
 *
 * @typedef {object} Subscription
 * @property {string} id
 * @property {string} channel
 * @property {string} [token]
 * @property {string} [fid]
 * @property {string} [endpoint]
 * @property {string} [bundle_id]
 * @property {boolean} [voip]
 * @property {{ type?: string, id?: string } | null} [live_activity]
 * @property {string | null} user
 * @property {string[]} topics
 * @property {Record<string, unknown>} attributes
 * @property {string[]} muted
 * @property {string | null} inactive_since
 * @property {string | null} locale
 * @property {string | null} timezone
 * @property {string} status
 * @property {string} registered_at
 *
 * @typedef {object} User
 * @property {Record<string, unknown>} attributes
 * @property {string[]} muted
 * @property {Subscription[]} subscriptions
 * @property {boolean} [damaged]
 *
 * @typedef {object} Attribute
 * @property {string} name
 * @property {string[]} types Those that its values have.
 * @property {string | null} declared
 *
 * @typedef {{ line: number, code: string, detail: string }} RowProblem
 *
 * @typedef {object} ImportReport
 * @property {number} created
 * @property {number} updated
 * @property {number} revived
 * @property {number} skipped
 * @property {number} rejected
 * @property {string[]} ignored
 * @property {Record<string, string>} [types] By column.
 * @property {RowProblem[]} errors
 * @property {RowProblem[]} warnings
 *
 * @typedef {object} Destination
 * @property {string} name
 * @property {string} state
 * @property {boolean} held
 * @property {number} rate
 * @property {number} configured_rate
 * @property {string | null} paused_until
 * @property {string | null} outage_since
 * @property {number} in_flight
 * @property {number} connections
 *
 * @typedef {object} Sample What a template gives for one recipient.
 * @property {string} subscription
 * @property {string | null} user
 * @property {string} channel
 * @property {string | null} locale
 * @property {Content | null} notification
 * @property {string} [variant]
 * @property {string} [error]
 *
 * @typedef {{ total: number, channels: Record<string, number>, warnings?: Warning[] }} AudienceSize
 * @typedef {{ headers: object, message: unknown, size: number, limit: number, locales?: object }} ProviderMessage
 */

export {};
